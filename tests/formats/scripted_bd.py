"""A scripted stand-in for Beads' `bd`, which needs a Dolt server. Its database is one JSON file."""

import json
import os
import sys
from pathlib import Path


def main(command, *args):
    database = Path(os.environ["BEADS_DIR"], "scripted.json")
    issues = json.loads(database.read_text())
    if command == "export":
        print("\n".join(map(json.dumps, issues)))
        return
    value = args[0].partition("=")[2]
    by_id = {issue["id"]: issue for issue in issues}
    if command == "create":
        issues.append({"id": f"t-{len(issues) + 1}", "title": value, "status": "open"})
    elif command == "update":
        by_id[args[-1]]["status"] = value
    else:
        for link in by_id[args[-1]].get("dependencies", []):
            if link["type"] == "blocks" and by_id[link["depends_on_id"]]["status"] != "closed":
                sys.exit(f"cannot close {args[-1]}: blocked by open issues")
        by_id[args[-1]] |= {"status": "closed", "close_reason": value}
    database.write_text(json.dumps(issues))


if __name__ == "__main__":
    main(*sys.argv[1:])
