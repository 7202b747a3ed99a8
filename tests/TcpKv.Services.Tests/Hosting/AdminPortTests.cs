using System.Net;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;

namespace TcpKv.Services.Tests;

public class AdminPortTests
{
    private static readonly byte[] ReadKey = [1, 0, 2, 1, (byte)'k'];

    [Theory, EveryContender]
    public void Metrics_count_this_servers_requests_alone(string contender)
    {
        using var server = TestServer.Start(contender, "--AdminPort", "0");
        using var neighbour = TestServer.Start(contender);

        foreach (Peer peer in new[] { server.Connect(), server.Connect(), neighbour.Connect() })
        {
            peer.Send(ReadKey);
            peer.Receive(2);
        }

        Wait.Until(() => server.Metric("tcpkv_requests_total") >= 2, "both requests to be counted");
        Assert.Equal((2, 2), (server.Metric("tcpkv_requests_total"), server.Metric("tcpkv_connections_open")));
    }

    [Theory, EveryContender]
    public async Task During_a_drain_the_server_is_alive_but_not_ready(string contender)
    {
        using var server = TestServer.Start(contender, Probe(out ProbeState probe), "--AdminPort", "0", "--DrainTimeoutSeconds", "60");
        Assert.Equal((HttpStatusCode.OK, HttpStatusCode.OK), (await Status(server, "/healthz"), await Status(server, "/readyz")));
        Peer owed = server.Connect("Probe");
        owed.Send("owe");
        Wait.Until(() => probe.HasRequest, "the request to be read");

        Task drain = server.StopAsync();
        await Wait.UntilAsync(async () => await Status(server, "/readyz") == HttpStatusCode.ServiceUnavailable, "readiness to fail");

        Assert.Equal(HttpStatusCode.OK, await Status(server, "/healthz"));
        Assert.False(drain.IsCompleted);
        probe.Reply.SetResult([42]);
        Assert.Equal([42], owed.ReceiveToEnd());
    }

    [SkippableFact]
    public async Task Health_fails_while_a_loop_is_stuck_and_recovers()
    {
        Skip.If(Contenders.WhyNot(Contenders.MultiLoop) is not null, "MultiLoop needs Linux.");
        using var server = TestServer.Start(Contenders.MultiLoop, Probe(out ProbeState probe), "--AdminPort", "0");

        server.Connect("Probe").Send("block");
        Wait.Until(() => !server.Services.GetRequiredService<TcpServer>().IsHealthy, "the loop to count as stuck");
        using HttpResponseMessage failing = await server.Admin.GetAsync("/healthz");
        probe.Reply.SetResult([]);

        Assert.Equal(HttpStatusCode.ServiceUnavailable, failing.StatusCode);
        Assert.Contains("a loop is stuck", await failing.Content.ReadAsStringAsync());
        await Wait.UntilAsync(async () => await Status(server, "/healthz") == HttpStatusCode.OK, "health to recover");
    }

    private static async Task<HttpStatusCode> Status(RunningServer server, string path)
    {
        using HttpResponseMessage reply = await server.Admin.GetAsync(path);
        return reply.StatusCode;
    }

    private static Action<IServiceCollection> Probe(out ProbeState state)
    {
        ProbeState shared = state = new();
        return services => services.AddTcpServer().Listen(0, _ => new ProbeHandler(shared), new() { Name = "Probe" });
    }

    private sealed class ProbeState
    {
        public volatile bool HasRequest;

        public TaskCompletionSource<byte[]> Reply { get; } = new();
    }

    /// <summary>Waits for the test's reply: properly, or by blocking its thread if the request says so.</summary>
    private sealed class ProbeHandler(ProbeState state) : FrameHandler
    {
        public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
        {
            if (input.StartsWith("block"u8))
                state.Reply.Task.Wait(Wait.Limit);
            outbox.WriteWhenReady(state.Reply.Task);
            state.HasRequest = true;
            return input.Length;
        }
    }
}
