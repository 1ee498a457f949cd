"""The most nodes that a number of moves can free, by CP-SAT. It may swap pods at once, which no eviction can."""

from collections import Counter, defaultdict

from ortools.sat.python import cp_model

from placelog.model.selectors import matches

_UNITS = {"memory": 2**10}


def most_freed(state, resource, max_moves, limit_s):
    """The best that it finds, and the most that it cannot rule out. Nodes that are free already do not count."""
    cluster, model = state.cluster, cp_model.CpModel()
    nodes = [node for node in cluster.nodes.views if node]
    workloads, fixed = defaultdict(list), defaultdict(list)
    for pod in cluster.residents.everyone():
        (fixed[pod.node] if pod.is_daemon or pod.guards else workloads[pod.owner.name]).append(pod)

    def counts(pod):
        return not pod.is_daemon and (not resource or resource in pod.spec.requests)

    freed = {node.name: model.new_bool_var("") for node in nodes}
    loads, moves = defaultdict(list), []
    for pods in workloads.values():
        spec, now, placed = pods[0].spec, Counter(pod.node for pod in pods), []
        for node in nodes:
            tolerated = all(any(own.tolerates(taint) for own in spec.tolerations) for taint in node.taints)
            if tolerated and matches(spec.node_selector, node.labels):
                placed.append(here := model.new_int_var(0, 1 if spec.anti_affinity else len(pods), ""))
                loads[node.name].append((spec.requests, here))
                if counts(pods[0]):
                    model.add(here == 0).only_enforce_if(freed[node.name])
                if now[node.name]:
                    moves.append(leaving := model.new_int_var(0, now[node.name], ""))
                    model.add(leaving >= now[node.name] - here)
                    model.add(leaving >= now[node.name] * freed[node.name] * counts(pods[0]))
        model.add(sum(placed) == len(pods))
    for node in nodes:
        if any(map(counts, fixed[node.name])):
            model.add(freed[node.name] == 0)
        for name in node.allocatable.keys() - {"pods"}:
            room = node.allocatable[name] - sum(pod.spec.requests.get(name, 0) for pod in fixed[node.name])
            unit = _UNITS.get(name, 1)
            load = sum(requests.get(name, 0) // unit * here for requests, here in loads[node.name])
            model.add(load <= room // unit * (1 - freed[node.name] if resource in ("", name) else 1))
    model.add(sum(moves) <= max_moves)
    model.maximize(sum(freed.values()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = limit_s, 8
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        raise SystemExit(f"CP-SAT found nothing in {limit_s} s; give it longer")
    idle = sum(not any(map(counts, cluster.residents.on_node[node.name].values())) for node in nodes)
    return round(solver.objective_value) - idle, int(solver.best_objective_bound + 1e-6) - idle
