"""A scheduler extender that needs only Python. Both kube-scheduler and placelog can call it.

It keeps pods off nodes labelled maintenance=true, and prefers nodes by their label price, from 0 to 10.

    python extender.py [PORT]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def label(node, key):
    return node["metadata"].get("labels", {}).get(key, "")


def filter_nodes(pod, nodes):
    closed = {node["metadata"]["name"] for node in nodes if label(node, "maintenance") == "true"}
    return {
        "Nodes": {"items": [node for node in nodes if node["metadata"]["name"] not in closed]},
        # Unresolvable: evicting pods would not help. Where it could, use FailedNodes.
        "FailedAndUnresolvableNodes": dict.fromkeys(closed, "node(s) were under maintenance"),
    }


def prioritize(pod, nodes):
    prices = {node["metadata"]["name"]: label(node, "price") for node in nodes}
    return [
        {"Host": name, "Score": max(0, 10 - int(price)) if price.isdecimal() else 0} for name, price in prices.items()
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verb = {"/filter": filter_nodes, "/prioritize": prioritize}.get(self.path)
        if verb is None:
            self.send_error(404)
            return
        reply = json.dumps(verb(request["Pod"], request["Nodes"]["items"])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64  # placelog asks about several pods at once
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8890), Handler).serve_forever()
