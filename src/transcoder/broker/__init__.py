"""Redis, through `Broker`: the queue, heartbeats, live progress and counters. It holds nothing that
a job needs to finish, so callers carry on after `BrokerUnavailable`."""
