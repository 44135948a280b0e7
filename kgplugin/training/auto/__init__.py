"""The method `auto`: shares the time, selects the members and stacks their scores."""
