"""How many spare nodes does the shop need to survive the loss of any one node? Try: python examples/whatif.py"""

from pathlib import Path

from placelog import whatif

cluster = whatif.from_files(Path(__file__).with_name("shop.yaml"), nodes=["4x4cpu,16Gi,zones=2"])
losses = [{"name": f"node-{number}", "lose": {"nodes": [f"node-{number}"]}} for number in range(1, 5)]

for spares in range(4):
    changes = [{"add_nodes": {"count": spares, "size": "4cpu,16Gi"}}] if spares else []
    harmful = [one for one in cluster.ask(*losses, changes=changes)["answers"] if not one["ok"]]
    if not harmful:
        print(f"With {spares} spare node(s), any one node can be lost.")
        break
    pod = harmful[0]["blockers"][0]["pod"]
    print(f"With {spares} spare node(s), losing {harmful[0]['name']} leaves {pod} without a node.")
