using System.Net;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.Services.Tests.Edge;

public sealed class RestartTests
{
    [Theory, InlineData(Contenders.EventLoop), InlineData(Contenders.Kestrel)]
    public void During_the_drain_delay_readiness_fails_and_the_ports_serve(string contender)
    {
        using var server = ServerProcess.Start(contender, "--AdminPort", "0", "--HeartbeatPort", "0", "--DrainDelaySeconds", "600");

        server.Terminate();

        Wait.Until(() => !server.Admin.GetAsync("/readyz").Result.IsSuccessStatusCode, "readiness to fail");
        Peer kv = server.Connect(), device = server.Connect("Heartbeat");
        kv.Send([1, 0, 1, 0]);
        device.Send("PUT / HTTP/1.1\r\nHost: a\r\nDevice-Id: 7\r\nContent-Length: 0\r\n\r\n");
        Assert.Equal([3, 0], kv.Receive(2));
        Assert.StartsWith("HTTP/1.1 204", device.ReceiveLine());
        Assert.DoesNotContain("Draining", server.Log);
    }

    [SkippableFact]
    public void A_socket_from_systemd_serves_the_port_that_it_is_named_after()
    {
        string activate = Programs.Require("systemd-socket-activate", "systemd");
        var address = new IPEndPoint(IPAddress.Loopback, FreePort.Find());
        using var run = new ProgramRun(
            activate, "--listen", $"{address}", "--fdname", "heartbeatport", "--setenv", "DOTNET_ROOT", Path.Combine(AppContext.BaseDirectory, "TcpKv.Server"), "--Port", "off");
        run.WaitFor("Listening on");

        using var device = new Peer(address);
        device.Send("PUT / HTTP/1.1\r\nDevice-Id: 7\r\n\r\n");

        Assert.StartsWith("HTTP/1.1 204", device.ReceiveLine());
    }

    [SkippableTheory, InlineData(null, "'unknown'"), InlineData("tcpkv.socket", "'tcpkv.socket'")]
    public void A_socket_that_is_named_after_no_port_is_refused_unless_another_process_was_meant(string? name, string expected)
    {
        Skip.If(OperatingSystem.IsWindows(), "Windows has no LISTEN_FDS.");
        var variables = new Dictionary<string, string> { ["LISTEN_FDS"] = "1", ["LISTEN_FDNAMES"] = name ?? "", ["LISTEN_PID"] = $"{Environment.ProcessId}" };

        Assert.Contains(expected, Assert.Throws<OptionException>(() => ParsedOptions.Parse([], variables, ServerEdition.Standard)).Message);

        variables["LISTEN_PID"] = $"{Environment.ProcessId + 1}";
        Assert.Equal(7000, ParsedOptions.Parse([], variables, ServerEdition.Standard).Options.Port.Port);
    }
}
