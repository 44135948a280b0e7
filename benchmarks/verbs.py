"""Every verb through Cypher, Python and the command line: `python -m benchmarks.verbs FILE [--minutes 1]`."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial

import psutil

from benchmarks.scratch import median_seconds, scratch_client, seconds
from kgplugin.client.client import Client
from kgplugin.store.database import quote


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "kgplugin", *map(str, arguments)], check=True, capture_output=True)


def verbs(kg: Client) -> list[tuple[str, list[str], dict, list[object]]]:
    """Each verb's name, arguments and config, and the same as a command."""
    [edge] = kg.cypher(
        "MATCH (a)-[r]->() WITH type(r) AS type, count(*) AS size, min(a.uri) AS key "
        "RETURN * ORDER BY size DESC LIMIT 1"
    )
    type_, key, hop = edge["type"], edge["key"], f"[:{quote(edge['type'])}]"
    pattern = f"MATCH ({{uri: {json.dumps(key)}}})-{hop}->()<-{hop}-()-{hop}->(x) RETURN x LIMIT 20"
    answer = kg.query(pattern)[0]["node"]["uri"]
    return [
        ("run.list", [], {}, ["runs"]),
        ("model.list", [], {}, ["models"]),
        ("graph.project", ["g"], {}, ["graph", "project", "g"]),
        ("predict", [key, type_], {}, ["predict", key, type_]),
        ("query", [pattern], {}, ["query", pattern]),
        ("count", [pattern], {}, ["count", pattern]),
        ("explain", [pattern, answer], {}, ["explain", pattern, answer]),
        ("rules.stream", [], {}, ["rules"]),
        ("model.evaluate", ["m"], {}, ["evaluate", "m"]),
        ("complete.stream", [], {"types": [type_], "limit": 100}, ["complete", "--type", type_, "--limit", 100]),
    ]


def main(file: str, minutes: float) -> None:
    with scratch_client() as kg, tempfile.TemporaryDirectory() as folder:
        print(f"--help {median_seconds(partial(command, '--help'), 5):.2f} s")
        print(f"load {seconds(partial(command, 'load', file)):.1f} s")
        print(f"train --minutes {minutes} {seconds(partial(command, 'train', 'm', '--minutes', minutes)):.1f} s")
        print(f"export {seconds(partial(command, 'export', f'{folder}/graph.ttl')):.1f} s")
        listed = verbs(kg)
        psutil.Process(kg.status()[0]["pid"]).kill()
        print("| ms | first call | Cypher | Python | command |")
        for verb, arguments, config, words in listed:
            parameters = {f"a{number}": value for number, value in enumerate([*arguments, config])}
            cypher = partial(kg.cypher, f"CALL kg.{verb}({', '.join(f'${name}' for name in parameters)})", **parameters)
            first = seconds(cypher)
            runs = 1 if seconds(cypher) > 0.5 else 5
            faces = cypher, partial(kg.call, verb, *arguments, **config), partial(command, *words)
            times = first, *(median_seconds(face, runs) for face in faces)
            print(f"| `{verb}` |", " | ".join(f"{1000 * taken:,.0f}" for taken in times), "|", flush=True)
        scope = listed[-1][2] | {"limit": 10_000}
        print(f"complete.write of 10,000 {seconds(lambda: kg.complete.write(**scope)):.1f} s")
        print(f"undo {seconds(lambda: kg.undo(kg.run.list()[0]['run'])):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--minutes", type=float, default=1)
    main(**vars(parser.parse_args()))
