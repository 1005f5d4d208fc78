"""Config, workspace, skills, model choice and tool policy, resolved into a RunContext."""
