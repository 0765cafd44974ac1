"""conda_install.py FOLDER PACKAGE...: installs from conda-forge without a conda client."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
