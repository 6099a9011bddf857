"""Time and memory of reading exports, and how soon a file past a limit is refused."""

import csv
import tempfile
import time
import zipfile
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

from benchmarks.common import forum, in_new_process, peak_gb, seconds
from lightning_dupq.errors import DupqError
from lightning_dupq.formats import read_forum
from lightning_dupq.text.cleaning import clean_body


def _write_jira_csv(path, megabytes):
    """Real posts over and over. The emoji makes Python store the text in four bytes a letter."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["Issue key", "Summary", "Description", "Created", "Reporter", "Status"])
        for number, post in enumerate(cycle(forum("jqueryui").questions)):
            date = datetime(2015, 1, 1) + timedelta(minutes=17 * number)
            title = post.title if number % 1000 else f"{post.title} 🙂"
            created = date.strftime("%d/%b/%y %I:%M %p")
            writer.writerow([f"UI-{number}", title, post.body, created, post.author, post.status])
            if number % 100 == 0 and stream.tell() >= megabytes * 1e6:
                return


def _read(path):
    started, cpu = time.perf_counter(), time.process_time()
    posts = len(read_forum(path).questions)
    return posts, time.perf_counter() - started, time.process_time() - cpu, peak_gb()


def _refuse(path):
    try:
        read_forum(path)
    except DupqError:
        return
    raise AssertionError(f"{path} was read")


def large_csv():
    """A JIRA CSV of 10 and of 100 MB, each in a new process (targets: about 10x, under 600 MB)."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (10, 100):
            _write_jira_csv(path := Path(folder, "export.csv"), megabytes)
            posts, wall, cpu, peak = in_new_process(_read, path)
            times.append(cpu)
            print(f"  {megabytes} MB, {posts} posts: {wall:.1f} s ({cpu:.1f} s CPU), {peak:.2f} GB")
    print(f"  {times[1] / times[0]:.1f}x the CPU time")


def awkward_input():
    """A workbook that unzips to 2 GiB, and a pasted trace of unclosed tags (target: linear)."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.xlsx")
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet,
        ):
            for _ in range(2048):
                sheet.write(b" " * 2**20)
        print(f"  workbook refused in {seconds(lambda: _refuse(path)):.3f} s")
    line = "at Kettle.<init>(Kettle.java:12)</br>"
    for megabytes in (0.5, 5):
        body = f"<p>{line * int(megabytes * 1e6 / len(line))}</p>"
        print(f"  {megabytes} MB trace cleaned in {seconds(lambda b=body: clean_body(b)):.2f} s")
