using System.Text;

namespace TcpKv.Client.Tests.KeyValue;

public sealed class LiveServerTests
{
    private static readonly KeyValueClientOptions Options = new() { Timeout = Wait.Limit };

    [Theory, EveryContender]
    public async Task Concurrent_callers_each_get_their_own_values_of_any_size(string contender)
    {
        int[] sizes = [0, 1, 255, 256, 4096, 16_376, 16_377, 16_378, 16_384, 16_385, 65_536, 300_000, 1 << 20];
        using var server = TestServer.Start(contender, "--CoTcpPort", "0");
        using var client = new CoTcpClient($"{server.EndPoint("CoTCP")}", Options);

        await Task.WhenAll(Enumerable.Range(0, 10 * sizes.Length).Select(index => Task.Run(async () =>
        {
            string key = $"key{index:000}";
            byte[] value = new byte[sizes[index % sizes.Length]];
            new Random(index).NextBytes(value);

            Assert.Null(await client.GetAsync(key));
            await client.SetAsync(key, value);
            byte[]? stored = await client.GetAsync(key);
            Assert.True(stored is not null && value.AsSpan().SequenceEqual(stored));
            Assert.True(await client.DeleteAsync(key));
            Assert.False(await client.DeleteAsync(key));
        })));
    }

    [Fact]
    public async Task Pipelined_KV_calls_take_effect_in_the_order_they_were_made()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var client = new KvClient($"{server.EndPoint()}", Options);

        (Task Write, Task<string?> Read)[] calls = [.. Enumerable.Range(0, 10_000).Select(index => (client.SetAsync("ключ", $"é{index}"), client.GetStringAsync("ключ")))];

        await Task.WhenAll(calls.Select(call => call.Write));
        Assert.Equal(Enumerable.Range(0, calls.Length).Select(index => $"é{index}"), await Task.WhenAll(calls.Select(call => call.Read)));
        Assert.Null(await client.GetAsync("missing"u8));
    }

    [Fact]
    public async Task Refusals_fail_their_own_calls_and_change_nothing()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--CoTcpPort", "0", "--MaxValueBytes", "1000");
        using var client = new CoTcpClient($"{server.EndPoint("CoTCP")}", Options);
        using var kv = new KvClient($"{server.EndPoint()}", Options);
        await client.SetAsync("k", new byte[1000]);

        Task[] tooLarge = [.. Enumerable.Range(0, 20).Select(index => client.SetAsync("k", new byte[1001 + (index * 100_000)]))];

        foreach (Task call in tooLarge)
            Assert.Contains("MaxValueBytes, 1000", (await call.FailsWith<TcpKvServerException>()).Message);
        Assert.Contains("CoTCP", (await kv.GetAsync("k").FailsWith<TcpKvServerException>()).Message);
        Assert.Null(await kv.GetAsync("other"));
        Assert.Equal(1000, (await client.GetAsync("k"))?.Length);
    }

    [Fact]
    public async Task Writes_cancelled_at_any_moment_store_all_of_a_value_or_none()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--CoTcpPort", "0");
        using var client = new CoTcpClient($"{server.EndPoint("CoTCP")}", Options);
        await client.SetAsync("k", new string('a', 1 << 20));
        int cancelled = 0;

        await Task.WhenAll(Enumerable.Range(1, 6).Select(worker => Task.Run(async () =>
        {
            byte[] value = new byte[1 << 20];
            for (int round = 0; round < 8; round++)
            {
                using var cancel = new CancellationTokenSource();
                Array.Fill(value, (byte)((worker * 20) + round));
                Task write = client.SetAsync("k", value, cancel.Token);
                await client.PingAsync();
                await cancel.CancelAsync();
                await write.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ContinueOnCapturedContext);
                Array.Clear(value);

                Assert.False(write.IsFaulted);
                Interlocked.Add(ref cancelled, write.IsCanceled ? 1 : 0);
                byte[] stored = (await client.GetAsync("k"))!;
                Assert.Equal((value.Length, -1), (stored.Length, stored.AsSpan().IndexOfAnyExcept(stored[0])));
                Assert.NotEqual(0, stored[0]);
            }
        })));

        Assert.NotEqual(0, cancelled);
    }

    [Fact]
    public async Task What_cannot_be_sent_or_shown_faithfully_is_refused()
    {
        using var server = TestServer.Start(Contenders.EventLoop);
        using var client = new KvClient($"{server.EndPoint()}", Options);
        await client.SetAsync(new byte[255], new byte[255]);
        await client.SetAsync("binary", new byte[] { 0xFF });

        await Assert.ThrowsAsync<ArgumentException>("key", () => client.GetAsync(new string('é', 128)));
        await Assert.ThrowsAsync<ArgumentException>("value", () => client.SetAsync("k", new byte[256]));
        await Assert.ThrowsAsync<EncoderFallbackException>(() => client.GetAsync("\ud800"));
        await Assert.ThrowsAsync<DecoderFallbackException>(() => client.GetStringAsync("binary"));
    }

    [Fact]
    public async Task A_client_on_the_wrong_port_suggests_that()
    {
        using var server = TestServer.Start(Contenders.EventLoop);
        using var client = new CoTcpClient($"{server.EndPoint()}", Options);

        Assert.Contains("Is that its CoTCP port?", (await client.PingAsync().FailsWith<TcpKvException>()).Message);
    }
}
