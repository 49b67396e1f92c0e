"""An MLflow server that keeps runs in memory, and fails where it is told to."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class StandIn:
    """Like MLflow 2, it has no logged models. It answers a path that holds ``failing`` with the ``fault``."""

    def __init__(self):
        self.runs, self.files, self.refused = {}, [], 0
        self.failing, self.fault = None, 403  # a status, "garbage", "hang up" or "hang"
        self.closing = threading.Event()

    def answer(self, path, asked):
        """Return the JSON for a call, or None for one that this server does not know."""
        run = self.runs.get(asked.get("run_id"))
        if "/mlflow-artifacts/" in path:
            self.files.append(path.partition("/artifacts/")[2])
            return {}
        match path.partition("/mlflow/")[2]:
            case "experiments/get-by-name":
                return {"experiment": {"experiment_id": "1", "lifecycle_stage": "active"}}
            case "runs/create":
                run_id = uuid.uuid4().hex
                info = {"run_id": run_id, "status": "RUNNING", "lifecycle_stage": "active"}
                info["artifact_uri"] = f"mlflow-artifacts:/{run_id}"
                self.runs[run_id] = {"info": info, "data": {"tags": asked.get("tags", []), "metrics": [], "params": []}}
                return {"run": self.runs[run_id]}
            case "runs/get":
                return {"run": run}
            case "runs/log-batch":
                for kind, logged in run["data"].items():
                    logged += asked.get(kind, [])
                return {}
            case "runs/update":
                run["info"]["status"] = asked["status"]
                return {"run_info": run["info"]}
            case "runs/search":
                return {"runs": [run for run in self.runs.values() if run["info"]["status"] == "RUNNING"]}
            case "experiments/set-experiment-tag" | "registered-models/search" | "model-versions/search":
                return {}
            case "registered-models/create":
                return {"registered_model": {"name": asked["name"]}}
        return None

    def logged(self, run_id, kind):
        """Return a run's tags, metrics or params by key."""
        return {each["key"]: each["value"] for each in self.runs[run_id]["data"][kind]}


@contextmanager
def running_stand_in():
    """Yield a `StandIn` and its URL."""
    stand_in = StandIn()

    class Handler(BaseHTTPRequestHandler):
        def handle_call(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
            if stand_in.failing is None or stand_in.failing not in url.path:
                asked = json.loads(body) if self.command == "POST" else dict(parse_qsl(url.query))
                answer = stand_in.answer(url.path, asked)
                return self.send(404, "<h1>Not Found</h1>") if answer is None else self.send(200, json.dumps(answer))
            stand_in.refused += 1
            if stand_in.fault == "hang":
                stand_in.closing.wait(60)
            elif stand_in.fault != "hang up":
                self.send(200 if stand_in.fault == "garbage" else stand_in.fault, "<h1>Please log in</h1>")
            return None

        do_GET = do_POST = do_PUT = do_DELETE = handle_call

        def send(self, status, text):
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield stand_in, f"http://127.0.0.1:{server.server_port}"
        finally:
            stand_in.closing.set()
            server.shutdown()
