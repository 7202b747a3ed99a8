using System.Collections.Concurrent;
using System.Globalization;

namespace TcpKv.Client.Tests.KeyValue;

public sealed class RestartTests
{
    private const int Workers = 32;

    private readonly ConcurrentDictionary<string, long> _successes = [];
    private long _failures;
    private volatile bool _isOver;

    [Theory, InlineData("CoTCP"), InlineData("KV")]
    public async Task Killing_and_restarting_a_server_under_a_busy_sharded_client_hangs_no_call_and_gives_no_wrong_value(string protocol)
    {
        using var steady = TestServer.Start(Contenders.EventLoop, "--CoTcpPort", "0");
        using var victim = ServerProcess.Start(Contenders.EventLoop, "--CoTcpPort", "0");
        string servers = $"steady={steady.EndPoint(protocol)},victim={victim.EndPoint(protocol)}";

        // With no time-out, a call that the client forgot would hang the test.
        var options = new KeyValueClientOptions { Timeout = Timeout.InfiniteTimeSpan, MaxReconnectDelay = TimeSpan.FromMilliseconds(50) };
        using KeyValueClient client = protocol == "KV" ? new KvClient(servers, options) : new CoTcpClient(servers, options);
        Task work = Task.WhenAll(Enumerable.Range(0, Workers).Select(worker => Task.Run(() => WorkAsync(client, worker))));
        try
        {
            await MoreSuccessesAsync("victim", work);
            victim.Kill();
            await Wait.UntilAsync(() => Task.FromResult(Interlocked.Read(ref _failures) > 0), "calls to fail");
            await MoreSuccessesAsync("steady", work);

            using var restarted = TestServer.Start(Contenders.EventLoop, "--Port", $"{victim.Port()}", "--CoTcpPort", $"{victim.Port("CoTCP")}");
            await MoreSuccessesAsync("victim", work);
            _isOver = true;
        }
        finally
        {
            _isOver = true;
            await work.WaitAsync(Wait.Limit);
        }
    }

    private Task MoreSuccessesAsync(string shard, Task work)
    {
        long wanted = _successes.GetValueOrDefault(shard) + 500;
        return Wait.UntilAsync(() => Task.FromResult(_successes.GetValueOrDefault(shard) >= wanted || work.IsCompleted), $"calls to {shard} to succeed");
    }

    private async Task WorkAsync(KeyValueClient client, int worker)
    {
        string key = $"worker {worker}";
        string shard = client.ServerFor(key).ShardName;
        int padding = client is CoTcpClient && worker % 8 == 0 ? 50_000 : 0;
        for (int round = 0; !_isOver; round++)
        {
            string value = string.Create(CultureInfo.InvariantCulture, $"{key}, round {round}").PadRight(padding);
            try
            {
                await client.SetAsync(key, value);
                string? stored = await client.GetStringAsync(key);

                // A restart between the two calls loses the value, but nothing may bring back an older one or another's.
                if (stored is not null || shard == "steady")
                    Assert.Equal(value, stored);
                _successes.AddOrUpdate(shard, 1, (_, count) => count + 1);
            }
            catch (TcpKvConnectionException error) when (shard == "victim" && error.Server.ShardName == shard)
            {
                Interlocked.Increment(ref _failures);
            }
        }
    }
}
