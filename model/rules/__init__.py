"""Pure rules that the agent, the plugin and the back ends share."""
