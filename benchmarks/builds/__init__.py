"""Credit models as lenders build them, and how treecourse fares on each."""
