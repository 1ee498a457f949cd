# placelog simulate examples/plugin/cluster.yaml --config examples/plugin/config.yaml
plugins:
  - filter: team_rules:same_team
    args: {label: team}
  - score: team_rules:prefer_spot
    weight: 2
