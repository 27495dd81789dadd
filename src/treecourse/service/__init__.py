"""The HTTP API and the officer's page. The answers are the library's own."""
