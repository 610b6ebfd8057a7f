"""Usage: make_manual.py VERSION COMMANDS.json MAN_FOLDER COMPLETION PROSE...

Writes a man page for each command into MAN_FOLDER, and the script for bash to COMPLETION.
"""

import shutil
import sys
from pathlib import Path

from manual import completion, man_page, tables


def main(version: str, listing: Path, folder: Path, script: Path, *sources: Path) -> None:
    commands, tracegen = tables.rearview_commands(listing), tables.tracegen_command()
    prose = {source.stem: source.read_text(encoding="utf-8") for source in sources}
    pages = {"rearview": man_page.main_page(commands, [tracegen], prose["rearview"], version)}
    for command in (*commands, tracegen):
        if command.page not in prose:
            sys.exit(f"write man/{command.page}.md, and list it in man/meson.build")
        pages[command.page] = man_page.command_page(command, prose[command.page], version)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in pages.items():
        (folder / f"{name}.1").write_text(text, encoding="utf-8")
    script.write_text(completion.script([*commands, tracegen]), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
