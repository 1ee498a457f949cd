import json

from placelog.kube.port import Reply
from placelog.ops.doctor.access import check_rights


class AllowsAllButTokenReviews:
    async def request(self, method, path, body, timeout_s):
        allowed = json.loads(body)["spec"]["resourceAttributes"]["resource"] != "tokenreviews"
        return Reply(201, json.dumps({"status": {"allowed": allowed}}).encode())


async def test_the_apis_missing_rule_is_named():
    (check,) = await check_rights(AllowsAllButTokenReviews(), "me", "api", [], "default")
    rule = '{apiGroups: ["authentication.k8s.io"], resources: [tokenreviews], verbs: [create]}'
    assert (check.name, check.result, check.message) == ("rights.api", "failed", f"me lacks {rule} cluster-wide")
