"""What each release stored, the sites that it read, and the tests that it still opens."""
