"""What an application does with redis-py. The port is the argument."""

import sys
import threading

import redis

client = redis.Redis("127.0.0.1", int(sys.argv[1]), db=3, client_name="app", socket_timeout=60)
assert client.client_getname() == "app"
assert client.info()["redis_version"].startswith("7.0")
assert client.config_get("databases") == {"databases": "16"}
assert client.command()["mset"]["step_count"] == 2

blob = bytes(range(256)) * 1024
assert client.set("blob", blob, ex=1000) and client.get("blob") == blob
assert 0 < client.ttl("blob") <= 1000
assert client.hset("user", mapping={"name": "é", "age": 36}) == 2
assert client.hgetall("user") == {b"name": "é".encode(), b"age": b"36"}
assert client.zadd("board", {"a": 0.1, "b": float("inf")}) == 2
assert client.zrange("board", 0, -1, withscores=True) == [(b"a", 0.1), (b"b", float("inf"))]

batch = client.pipeline(transaction=False)
for number in range(600):
    batch.sadd("numbers", number)
assert batch.execute() == [1] * 600
assert {int(member) for member in client.sscan_iter("numbers", count=100)} == set(range(600))

with client.pipeline() as transaction:
    transaction.watch("count")
    client.incr("count")
    transaction.multi()
    transaction.incr("count")
    try:
        transaction.execute()
        sys.exit("a transaction ran although its key had changed")
    except redis.WatchError:
        assert client.get("count") == b"1"

threading.Timer(0.1, client.rpush, ["jobs", "first"]).start()
assert client.blpop("jobs", timeout=50) == (b"jobs", b"first")

client.config_set("notify-keyspace-events", "Ex")
listener = client.pubsub()
listener.subscribe("__keyevent@3__:expired")
assert listener.get_message(timeout=50)["type"] == "subscribe"
client.set("brief", 1, px=20)
assert listener.get_message(timeout=50)["data"] == b"brief"
