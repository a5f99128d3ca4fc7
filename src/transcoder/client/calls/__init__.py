"""The methods of both clients, by subject. Each awaits nothing but its transport."""
