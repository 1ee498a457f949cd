# placelog calls the sample extender:
#   python examples/extender/extender.py &
#   placelog config check --probe examples/extender/calling.yaml
#   placelog run --config examples/extender/calling.yaml
extenders:
- urlPrefix: http://127.0.0.1:8890
  filterVerb: filter
  prioritizeVerb: prioritize
  weight: 5
  httpTimeout: 2s
