"""Runs lmms-eval, LangChain and LiteLLM themselves against a served `tiny` policy.

    python benchmarks/clients.py MODEL --python PYTHON [-n 150] [key=value ...]

PYTHON is that of an environment with `lmms-eval`, `langchain-openai` and `litellm`. The harness and `eval` both get
bare pictures, and sample greedily. `ratio` is the harness's accuracy over `eval`'s.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import httpx
from parts.local_cluster import free_port

from metareason_rl.data.problems import load_problems, write_problems
from metareason_rl.runs.directory import RunDirectory
from rollouts.messages import Picture

COMMAND, HARNESS = [sys.executable, "-m", "metareason_rl"], Path(__file__).resolve().parent / "parts" / "harness"
OFFLINE = {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "WANDB_MODE": "disabled"}


def wait_for(server: subprocess.Popen, port: int) -> None:
    while server.poll() is None:
        try:
            httpx.get(f"http://127.0.0.1:{port}/health", timeout=None)
        except httpx.TransportError:
            time.sleep(1)
        else:
            return
    sys.exit("the server did not start")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--python", required=True)
    parser.add_argument("-n", type=int, default=150)
    parser.add_argument("settings", nargs="*")
    args, port = parser.parse_intermixed_args(), free_port()
    model, url = [f"model.name={Path(args.model).resolve()}", *args.settings], f"http://127.0.0.1:{port}/v1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*words: object) -> str:
            return subprocess.check_output(list(map(str, words)), cwd=folder, env=os.environ | OFFLINE, text=True)

        run(*COMMAND, "data", "generate", f"-n{args.n}", "--split=eval", "--config=tiny", "-o", "generated.jsonl")
        problems = [replace(problem, extra={}) for problem in load_problems(str(folder / "generated.jsonl"))]
        write_problems(problems, folder / "problems.jsonl")
        run(*COMMAND, "eval", "problems.jsonl", *model, "eval.temperature=0", f"output_dir={folder / 'eval'}")
        found = {"eval": RunDirectory(folder / "eval").read("summary")["eval/accuracy"]}

        server = subprocess.Popen([*COMMAND, "serve", f"--port={port}", *model])
        try:
            wait_for(server, port)
            task = ["--include_path", HARNESS, "--tasks", "toy", "--output_path", "harness"]
            client = f"model=toy,base_url={url},api_key=none,timeout=600"
            run(args.python, "-m", "lmms_eval", "--model", "openai", "--model_args", client, *task)
            [results] = folder.glob("harness/**/*results.json")
            found["lmms-eval"] = json.loads(results.read_text())["results"]["toy"]["accuracy,none"]
            picture = Picture(Path(str(problems[0].image)).read_bytes()).data_url
            replies = run(args.python, HARNESS / "chat_clients.py", url, problems[0].question, picture)
            found |= json.loads(replies.splitlines()[-1])
        finally:
            server.terminate()
            server.wait()
    print(json.dumps({"ratio": found["lmms-eval"] / found["eval"], **found}))


if __name__ == "__main__":
    main()
