"""The front that users call, and the results that they hold."""
