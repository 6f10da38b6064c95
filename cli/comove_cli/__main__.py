from comove_cli.launch import launch

launch()
