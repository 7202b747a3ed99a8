using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>Starts a user's program as a contender, and makes sure that it runs the model that it was asked for.</summary>
internal sealed class AppStarter(Contender contender, IPAddress address, TimeSpan timeout)
{
    private const string LinesToAdd =
        "In an ASP.NET Core app, add the package TcpKv.AspNetCore and the line builder.WebHost.UseTcpKv(); "
        + "with a FrameHandler, use builder.Services.AddTcpServer(). Either needs TcpKv 1.1 or later, and configuration that reads the environment.";

    /// <summary>The engine reports just after it binds, so a port that has been open for this long isn't the engine's.</summary>
    private static readonly TimeSpan ReportDelay = TimeSpan.FromSeconds(3);
    private static readonly TimeSpan KnockInterval = TimeSpan.FromSeconds(0.5);

    private readonly App _app = contender.App!;
    private readonly IPEndPoint _endPoint = FindFreePort(address);
    private long _knockedAt = Stopwatch.GetTimestamp();
    private bool _isOpen;

    /// <exception cref="ContenderException">It didn't start.</exception>
    /// <exception cref="CompareException">It ignores the setting.</exception>
    public async Task<(ServerProcess Process, IPEndPoint EndPoint)> StartAsync(CorePlan cores, CancellationToken cancellation)
    {
        var expectation = new Expectation(IsOurs, timeout) { Where = $" on port {_endPoint.Port}", CheckAsync = RefuseIfOpenWithoutEngineAsync };
        ServerProcess process = await ServerProcess.StartAsync(Describe(), contender, expectation, cores, cancellation);
        EngineReport report = process.Report;
        if (contender.Setting!.IsReportedBy(report))
            return (process, Reachable(process.EndPoint(IsOurs)));

        process.Dispose();
        const string Advice = "Take that setting out of its code and its command line, so that the environment's counts.";
        throw report.Model != contender.Setting.Model && contender.Setting.Model != Contenders.Auto.Name
            ? new CompareException($"--App: asked for TcpServer:Model={contender.Setting.Model}, the program ran {report.Model}. {Advice}")
            : new ContenderException($"It sets Dispatch or InlineCompletions by itself. {Advice}", isUnavailable: true);
    }

    private static IPEndPoint FindFreePort(IPAddress address)
    {
        using var socket = new Socket(address.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
        socket.Bind(new IPEndPoint(address, 0));
        return (IPEndPoint)socket.LocalEndPoint!;
    }

    private bool IsOurs(ReportedPort port) => port.Address?.Port == _endPoint.Port;

    private IPEndPoint Reachable(IPEndPoint bound) =>
        IPAddress.IsLoopback(address) && !bound.Address.Equals(IPAddress.Any) && !bound.Address.Equals(IPAddress.IPv6Any) ? bound : _endPoint;

    private ProcessStartInfo Describe()
    {
        string[] words =
        [
            .. _app.Words.Select(word => word.Replace(App.PortPlaceholder, $"{_endPoint.Port}").Replace(App.AddressPlaceholder, $"{address}")),
        ];
        ProcessStartInfo start = _app.IsOwn ? ChildProcess.OwnProgram(Tool.Name, words) : ChildProcess.Withholding(new ProcessStartInfo(words[0], words[1..]));
        start.Environment["TcpServer__Address"] = $"{address}";
        if (!_app.Words.Any(word => word.Contains(App.PortPlaceholder)))
            start.Environment["ASPNETCORE_URLS"] = $"http://{_endPoint}";

        // Otherwise `dotnet run` leaves its build servers running.
        start.Environment["MSBUILDDISABLENODEREUSE"] = "1";
        start.Environment["DOTNET_CLI_USE_MSBUILD_SERVER"] = "0";
        start.Environment["UseSharedCompilation"] = "false";
        return start;
    }

    private async Task RefuseIfOpenWithoutEngineAsync(CancellationToken cancellation)
    {
        TimeSpan sinceKnock = Stopwatch.GetElapsedTime(_knockedAt);
        if (_isOpen && sinceKnock > ReportDelay)
            throw new CompareException($"--App: the program listens, but not through TcpKv, so every model would be the same. {LinesToAdd}");
        if (_isOpen || sinceKnock < KnockInterval)
            return;

        _knockedAt = Stopwatch.GetTimestamp();
        using var socket = new Socket(address.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
        await socket.ConnectAsync(_endPoint, cancellation).AsTask().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        _isOpen = socket.Connected && !Dialer.IsConnectedToItself(socket);
    }
}
