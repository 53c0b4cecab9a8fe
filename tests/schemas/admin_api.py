"""Takes a real proxy, the one in $MODALGATE, through every operation in its OpenAPI description."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import openapi_spec_validator
from description import Api, fetch

ROOT = Path(__file__).resolve().parents[2]
MODALGATE = os.environ["MODALGATE"]
TOKEN, READ_TOKEN = "changes-things", "only-looks"

CONFIGURATION = """
admin = { token = { env = "TOKEN" }, read_token = { env = "READ_TOKEN" } }
policies = { timeout = "10s", sources = { pulled = "oci://CLOSED/pulled:stable" } }
limits = { body = "64KiB" }
shutdown = { delay = "10m" }
transcoders.expert = { kind = "agent", agent = "spare" }

[agents]
spare = { url = "AGENT" }
blind = { url = "AGENT", input_modes = ["text/plain"] }

[agents.dead]
url = "http://CLOSED"
input_modes = ["text/plain"]
guards = [{ policy = "redact", settings.files = "native" }, { policy = "capability-only", enforce = false }]

[agents.desk]
url = "AGENT"
shadow = "text-bottleneck"
transcoders = { audio = "expert" }
guards = [{ policy = "redact", on = ["forward", "reply"] }]

[agents.scripted]
url = "AGENT"
policy = "unruly"
fallback = "capability-only"
capture = true
price.message = 0.5

[agents.rated]
url = "AGENT"
judge = { agent = "spare", metric = "quality", share = 1, prompt = "1" }

[groups]
standby = { agents = ["dead", "blind"], failover = true, transcoders.image = "expert" }
front = { agents = ["desk", "spare"] }

[experiments.trial]
agents = ["front"]
metric = "solved"
arms = [{ name = "old" }, { name = "new", policy = "text-bottleneck", members = ["spare"] }]
hold = [{ metric = "modalgate.error_rate", margin = 0.1 }]
rollout = { steps = [50] }
"""

HELLO = {"text": "Hello"}
# One black pixel.
BITMAP = bytes.fromhex(
    "424d 3a000000 00000000 36000000 28000000 01000000 01000000 0100 1800 00000000 04000000" + "00" * 20
)


def eventually(what, attempt):
    deadline = time.monotonic() + 120
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


def file(media_type, content):
    return {"mediaType": media_type, "filename": "sample", "raw": base64.b64encode(content).decode()}


def order(what, argument=None):
    """The metadata that tells the policy in tests/guests/unruly what to do."""
    return {"do": what, "with": json.dumps(argument)}


def send(traffic, route, *parts, metadata=None):
    """Sends a message, and returns its request id."""
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, "metadata": metadata or {}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    response, _ = fetch(f"{traffic}/agents/{route}", "POST", call, {"A2A-Version": "1.0", "X-Team": "support"})
    return response.headers["Modalgate-Request-Id"]


def decisions(api, traffic):
    label = ["options", {"label": "greeting", "probability": 0.5}]
    remember = [["set", "mood", "calm", 3600], ["count", "visits", 1, 2**32 - 1], ["random"], label]
    remember += [["set-secret", "pin", "1234", 3600], ["record", "length", 5]]
    send(traffic, "scripted", HELLO, metadata=order("script", remember))
    send(traffic, "scripted", HELLO, metadata=order("options", {"answer": [HELLO]}))
    convert = order("options", {"convert": {"0": {"mediaType": "image/png"}}})
    send(traffic, "scripted", file("image/bmp", BITMAP), metadata=convert)
    send(traffic, "scripted", HELLO, metadata=order("reject"))
    send(traffic, "scripted", HELLO, metadata=order("trap"))
    send(traffic, "standby", HELLO, file("image/png", b"png"))
    send(traffic, "desk", file("audio/wav", b"sound"))
    table = file("text/csv", b"a,b\n") | {"filename": "ana@example.com.csv"}
    last = send(traffic, "desk", {"text": "Charge 4111 1111 1111 1111."}, table)
    eventually("all is logged", lambda: len(api.call("searchDecisions")["decisions"]) == 8)
    eventually("the shadow has disagreed", lambda: any(it["differences"] for it in api.call("listShadows")["shadows"]))

    filters = {"id": last, "from": last, "agent": "desk", "policy": "capability-only", "error": "false"}
    assert len(api.call("searchDecisions", since="1h", until="2200-01-01", limit=5, **filters)["decisions"]) == 1
    assert not api.call("searchDecisions", caller="token:nobody", experiment="trial", arm="new")["decisions"]
    assert not api.call("searchDecisions", member="nobody", guard="redact", phase="none", fallback="true")["decisions"]
    api.call("searchDecisions", since="yesterday", status=400)
    assert api.call("listRecordings", agent="scripted", before=last, limit=50)["recordings"]
    assert api.call("listRecordings", guard="redact", stage="forward")["recordings"]
    api.call("listRecordings", stage="never", status=400)

    send(traffic, "rated", HELLO)
    eventually("the judge is logged", lambda: "judged" in api.call("searchDecisions")["decisions"][0])
    period = {"since": "1h", "until": "2200-01-01"}
    assert api.call("listRecordings", agent="scripted", metric="length", **period)["recordings"][-1]["value"] == 5
    assert api.call("getUsage", by="agent", **period)["usage"][0]["key"] == "scripted"


def state(api):
    scope = "agents.scripted/unruly"
    eventually("an outcome is kept", lambda: api.call("getState", scope=scope, prefix="", limit=10)["tallies"])
    assert api.call("getState")["scopes"]
    assert api.call("getState", scope=scope, token=READ_TOKEN)["entries"] is None
    api.call("getState", scope="nowhere", status=404)
    api.call("getState", limit="many", status=400)
    api.call("clearState", scope=scope, key="mood")
    api.call("clearState", scope=scope, key="mood", status=404)
    api.call("clearState", scope=scope)
    api.call("clearState", status=400)


def agents(api, agent):
    api.call("listAgents")
    for name in ("desk", "dead", "front"):
        api.call("getAgent", name)
    api.call("getAgent", "nobody", status=404)

    probe = subprocess.run([MODALGATE, "probe", agent, "--json"], capture_output=True, text=True, check=False)
    assert probe.stdout, probe.stderr
    report = {**json.loads(probe.stdout), "suggestions": ['input_modes = ["text/plain"]']}
    api.call("saveProbe", "desk", body=report)
    api.call("saveProbe", "desk", body={**report, "card_digest": "another"}, status=409)
    api.call("saveProbe", "front", body=report, status=404)
    api.call("saveProbe", "desk", body={}, status=422)
    api.call("saveProbe", "desk", body=b"{}", status=415)
    api.call("saveProbe", "desk", body=b"{", headers={"Content-Type": "application/json"}, status=400)
    assert api.call("listProbes")["probes"]


def dry_runs(api):
    def run(route, status=200, parts=(HELLO,), metadata=None, **fields):
        message = {"parts": list(parts), "metadata": metadata or {}}
        return api.call("dryRun", route, body={"message": message, **fields}, status=status)

    assert len(run("scripted", parts=[HELLO, {"data": [1]}, file("image/png", b"png")])["parts"]) == 3
    assert run("scripted", metadata=order("options", {"answer": [HELLO]}))["answer"]
    assert run("scripted", metadata=order("options", {"headers": {"x-team": "a"}, "retry": True}))["headers"]
    convert = order("options", {"convert": {"0": {"mediaType": "image/png"}}})
    assert run("scripted", parts=[file("image/bmp", BITMAP)], metadata=convert)["parts"][0]["raw"]
    assert run("scripted", metadata=order("reject"))["decision"]["error"]
    run("front", arm="new", caller="token:alice", headers={"Modalgate-Priority": "0.9"})
    run("desk", policy="priority-threshold", settings={"threshold": 0.5})
    run("desk", 422, policy="priority-threshold", settings={"treshold": 0.5})
    run("desk", 413, parts=[{"text": "a" * 66_000}])
    run("desk", 400, polcy="redact")
    run("nobody", 404)


def experiments(api, traffic):
    api.call("getReport", "trial")

    def has_an_interval():
        for index in range(20):
            feedback = {"request_id": send(traffic, "front", HELLO), "metric": "solved", "value": index % 3 > 0}
            response, text = fetch(f"{traffic}/feedback", "POST", feedback)
            assert response.status == 200, text
        report = api.call("getReport", "trial")
        return any(it["timeline"] for it in report["comparisons"]) and report["rollout"]["events"] and report

    phase = eventually("the arms can be compared", has_an_interval)["phase"]
    api.call("getReport", "trial", phase=phase, by="modality")
    api.call("getReport", "trial", by="colour", status=404)
    assert api.call("exportUnits", "trial").startswith('"unit","arm","phase"')
    assert api.call("exportUnits", "trial", format="jsonl", phase=phase)
    api.call("exportUnits", "trial", format="xml", status=400)
    api.call("promoteArm", "trial", arm="neither", status=404)
    for step, query in (("stopExperiment", {}), ("resumeExperiment", {}), ("promoteArm", {"arm": "new"})):
        api.call(step, "trial", **query)
        api.call("getReport", "trial")
        api.call("listExperiments")
    for operation in ("getReport", "exportUnits", "stopExperiment", "resumeExperiment", "promoteArm"):
        api.call(operation, "nothing", status=404)


def releases(api, folder):
    def version(number):
        """The bundled policy with a custom section, which gives it another digest."""
        return (ROOT / "policies/dist/text-bottleneck.wasm").read_bytes() + bytes([0, 3, 1, ord("v"), number])

    first = api.call("pushPolicy", "triage", body=version(1))["digest"]
    api.call("rollBackPolicy", "triage", status=409)
    staged = api.call("pushPolicy", "triage", body=version(2), stage="true")["digest"]
    api.call("rollBackPolicy", "triage", to=staged)
    assert api.call("getPolicy", "triage")["rollback_to"]["digest"] == first
    api.call("rollBackPolicy", "triage", status=409, **{"from": first})
    api.call("rollBackPolicy", "triage", **{"from": staged})
    api.call("rollBackPolicy", "triage", to="latest", status=400)
    api.call("pushPolicy", "triage", body=b"no component", status=422)
    api.call("pushPolicy", ".triage", body=b"", status=400)
    assert api.call("removePolicy", "triage")["versions"] == 2
    for operation in ("getPolicy", "rollBackPolicy", "removePolicy"):
        api.call(operation, "triage", status=404)

    api.call("removePolicy", "text-bottleneck", status=409)
    api.call("pushPolicy", "text-bottleneck", body=version(1))
    assert api.call("getPolicy", "text-bottleneck")["overrides"]
    assert api.call("rollBackPolicy", "text-bottleneck")["source"] == "bundled"
    api.call("listPolicies")
    assert api.call("removePolicy", "text-bottleneck")["source"] == "bundled"

    pin = "pinned@" + api.call("pushPolicy", "pinned", body=version(1))["digest"]
    with open(folder / "modalgate.toml", "a") as configuration:
        configuration.write(f'[groups.pinned]\nagents = ["spare"]\npolicy = "{pin}"\n')
    eventually("the pin is in force", lambda: any(it["policy"] == pin for it in api.call("listAgents")["groups"]))
    assert api.call("pushPolicy", "pinned", body=version(2))["pins"]
    api.call("listPolicies")


def access(api):
    """Each operation takes the tokens that its `security` lists, and refuses the others."""
    names = {"agents": "desk", "policies": "redact", "experiments": "trial"}
    for operation_id, (_, path, operation) in api.operations.items():
        name = next((name for kind, name in names.items() if kind in path), "desk")
        schemes = {scheme for it in operation.get("security", api.description["security"]) for scheme in it}
        api.call(operation_id, name, token="unknown", status=401 if schemes else 200)
        api.call(operation_id, name, token=READ_TOKEN, status=403 if schemes == {"adminToken"} else 200)


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def serve(stack, folder):
    """Returns the proxy's process, and the URLs of its traffic and admin listeners."""
    log = folder / "log"
    command = [MODALGATE, "serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--log-format=json"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MODALGATE_")}
    environment.update(TOKEN=TOKEN, READ_TOKEN=READ_TOKEN, DOCKER_CONFIG=str(folder))
    proxy = start(stack, command, cwd=folder, env=environment, stderr=stack.enter_context(log.open("w")))

    def listening():
        assert proxy.poll() is None, log.read_text()
        whole_lines = log.read_text().split("\n")[:-1]
        return next((json.loads(line) for line in whole_lines if '"listening"' in line), None)

    line = eventually("the proxy listens", listening)
    return proxy, line["traffic"], line["admin"]


def main(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    peer = [sys.executable, ROOT / "tests/peers/agent_v1.py", "--input-modes=text/*,image/png"]
    agent = start(stack, peer, stdout=subprocess.PIPE, text=True).stdout.readline().strip()
    # A port that is ours and refuses connections stands for a dead agent and a dead registry.
    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    configuration = CONFIGURATION.replace("AGENT", agent).replace("CLOSED", f"127.0.0.1:{closed.getsockname()[1]}")
    (folder / "modalgate.toml").write_text(configuration)
    (folder / "policies").mkdir()
    (folder / "policies/unruly.wasm").write_bytes((ROOT / "tests/guests/unruly.wasm").read_bytes())
    proxy, traffic, admin = serve(stack, folder)

    description = json.loads(fetch(f"{admin}/api/v1/openapi.json")[1])
    openapi_spec_validator.validate(description, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
    api = Api(admin, description, TOKEN)
    decisions(api, traffic)
    state(api)
    agents(api, agent)
    dry_runs(api)
    experiments(api, traffic)
    releases(api, folder)
    access(api)
    eventually("the dead agent is noticed", lambda: api.call("getOverview")["unreachable"])

    proxy.terminate()
    eventually("the proxy drains", lambda: fetch(f"{admin}/readyz")[0].status != 200)
    api.call("getReadiness", status=503)
    api.assert_all_was_used()


if __name__ == "__main__":
    with contextlib.ExitStack() as cleanup:
        main(cleanup)
