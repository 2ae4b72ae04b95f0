"""Threads, processes, sockets, mappings and extension modules."""
import asyncio, concurrent.futures, hashlib, json, mmap, os, pathlib, shutil, signal
import sqlite3, subprocess, sys, tempfile, time, zlib

sys.stdout.reconfigure(line_buffering=True)
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda n: zlib.crc32(bytes(n * 100_000)), range(6))))

with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    (folder / "a/b").mkdir(parents=True)
    (folder / "a/b/data.json").write_text(json.dumps(list(range(5000))))
    shutil.copytree(folder / "a", folder / "copy")
    print(sorted(str(path.relative_to(folder)) for path in folder.rglob("*")))
    with open(folder / "copy/b/data.json", "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
        pages[1:2] = b"9"
        print(file.read(8), hashlib.sha256(pages).hexdigest())

database = sqlite3.connect("db")
print(database.execute("pragma journal_mode = wal").fetchall())
database.executescript("create table t(n); insert into t values (1), (2)")
print(database.execute("select sum(n) from t").fetchall())

print(subprocess.run("cat; exit 3", shell=True, input=b"piped", capture_output=True))
if (child := os.fork()) == 0:
    time.sleep(100)
os.kill(child, signal.SIGKILL)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


async def shout(reader, writer):
    writer.write((await reader.readline()).upper())
    writer.close()


async def talk():
    server = await asyncio.start_server(shout, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    writer.write(b"over a socket\n")
    print(await reader.read())


asyncio.run(talk())
