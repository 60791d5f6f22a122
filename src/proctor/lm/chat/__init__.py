"""Between chats and tokens: templates, tool calls, and constraints on a reply."""
