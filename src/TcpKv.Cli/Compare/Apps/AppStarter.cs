using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using TcpKv.Client;
using TcpKv.Hook;

namespace TcpKv.Cli.Compare;

/// <summary>Starts a user's program as a contender, and makes sure that it runs the model that it was asked for.</summary>
/// <param name="contender">The program and its setting.</param>
/// <param name="ports">Where it is to listen.</param>
/// <param name="certificate">Asks for HTTPS, with this certificate if the program has none.</param>
internal sealed class AppStarter(Contender contender, AppPorts ports, ThrowawayCertificate? certificate)
{
    private const string HookDidNotRun =
        "The startup hook that puts TcpKv under an app didn't run: the program isn't .NET, is trimmed or compiled with Native AOT, or wasn't given the tool's environment. "
        + "Compare its plain build, or add the package TcpKv.AspNetCore and the line builder.WebHost.UseTcpKv(); to it. "
        + "Measure any other server as a --Target.";

    private const string NotAttached =
        "It doesn't serve this port with Kestrel on the generic host, or it has a reference to TcpKv and doesn't use it there. "
        + "With Kestrel, add the line builder.WebHost.UseTcpKv(); and with a FrameHandler, use builder.Services.AddTcpServer(). Either needs TcpKv 1.1 or later.";

    private const string OlderRuntime =
        "The program runs on a .NET before 10, which TcpKv needs. Retarget it, or set DOTNET_ROLL_FORWARD=LatestMajor to run it on the newest one installed.";

    /// <summary>The engine reports just after it binds, so a port that has been open for this long isn't the engine's.</summary>
    private static readonly TimeSpan ReportDelay = TimeSpan.FromSeconds(3);
    private static readonly TimeSpan ProbeInterval = TimeSpan.FromSeconds(0.5);

    private readonly App _app = contender.App!;

    /// <exception cref="ContenderException">It didn't start.</exception>
    /// <exception cref="CompareException">It doesn't listen through TcpKv, or it ignores the setting.</exception>
    public async Task<(ServerProcess Process, IPEndPoint EndPoint)> StartAsync(CorePlan cores, TimeSpan timeout, CancellationToken cancellation)
    {
        var process = new ServerProcess(CreateStartInfo(), contender, cores);
        try
        {
            await WaitUntilListeningAsync(process, timeout, cancellation);
            RequireSetting(process.Report);
            return (process, Reachable(process.EndPoint));
        }
        catch
        {
            process.Dispose();
            throw;
        }
    }

    private async Task WaitUntilListeningAsync(ServerProcess process, TimeSpan timeout, CancellationToken cancellation)
    {
        for (long start = Stopwatch.GetTimestamp(); !await ReportsPortWithinAsync(ProbeInterval);)
        {
            if (!_app.IsOwn && await IsPortOpenAsync(cancellation) && !await ReportsPortWithinAsync(ReportDelay))
                throw new CompareException($"--App: the program listens, but not through TcpKv, so every model would be the same. {WhyNotThroughTcpKv(process.Hook)}");
            if (Stopwatch.GetElapsedTime(start) > timeout && !await ReportsPortWithinAsync(TimeSpan.Zero))
            {
                string instead = process.ReportedEndPoints() is [_, ..] others ? $" It listens on {string.Join(", ", others)}." : "";
                throw process.Failure($"The server did not listen on port {ports.EndPoint.Port} within {timeout.TotalSeconds} s.{instead} {Hint(process)}".Trim());
            }
        }

        async Task<bool> ReportsPortWithinAsync(TimeSpan time)
        {
            try
            {
                return await process.WaitUntilListeningAsync(port => port.Address?.Port == ports.EndPoint.Port, time, cancellation);
            }
            catch (ContenderException error) when (process.HasExited && !error.IsUnavailable)
            {
                throw new ContenderException($"{error.Message} {Hint(process)}".Trim(), error.Output);
            }
        }
    }

    private void RequireSetting(EngineReport report)
    {
        const string Remedy = "Take that setting out of its code and its command line, so that the environment's counts.";
        EngineSetting asked = contender.Setting ?? report.Setting;

        // On Linux, Auto runs Kestrel's sockets only in an app that has turned TcpKv off.
        bool runsModel = asked.Model == Contenders.Auto.Name ? report.Model != Contenders.Kestrel.Name || !OperatingSystem.IsLinux() : report.Model == asked.Model;
        if (!runsModel)
            throw new CompareException($"--App: asked for TcpServer:Model={asked.Model}, the program ran {report.Model}. {Remedy}");
        if (report.InlineCompletions != asked.InlineCompletions)
            throw new ContenderException($"It sets InlineCompletions by itself. {Remedy}") { IsUnavailable = true };
    }

    private static string WhyNotThroughTcpKv(HookProgress hook) => hook switch
    {
        HookProgress.None => HookDidNotRun,
        HookProgress.Loaded => NotAttached,
        _ => "The port is served by sockets of its own, or by another transport than Kestrel's.",
    };

    private static string Hint(ServerProcess process) =>
        process.Hook != HookProgress.None ? (process.HasExited ? "" : "Several copies run at once, so each must listen on {port}, or on ASPNETCORE_URLS if its command has none.")
        : process.Log.Any(line => line.Contains("'System.Runtime, Version=10.", StringComparison.Ordinal)) ? OlderRuntime
        : process.HasExited ? "No .NET code of it was seen to run."
        : HookDidNotRun;

    private IPEndPoint Reachable(IPEndPoint bound) =>
        IPAddress.IsLoopback(ports.EndPoint.Address) && !bound.Address.Equals(IPAddress.Any) && !bound.Address.Equals(IPAddress.IPv6Any) ? bound : ports.EndPoint;

    private ProcessStartInfo CreateStartInfo()
    {
        string[] words = ports.Fill(_app.Words);
        ProcessStartInfo start = _app.IsOwn ? ChildProcess.OwnProgram(Tool.Name, words) : ChildProcess.WithoutServerVariables(new ProcessStartInfo(words[0], words[1..]));
        IDictionary<string, string?> variables = start.Environment;
        string hook = typeof(HookContract).Assembly.Location;
        variables[HookContract.HooksVariable] = variables.TryGetValue(HookContract.HooksVariable, out string? others) && others is [_, ..]
            ? others + Path.PathSeparator + hook
            : hook;
        variables["TcpServer__Address"] = $"{ports.EndPoint.Address}";
        if (!AppPorts.NamedIn(_app.Words).Contains(AppPorts.Main))
            variables["ASPNETCORE_URLS"] = variables[HookContract.UrlVariable] = $"{(certificate is null ? "http" : "https")}://{ports.EndPoint}";
        if (certificate is not null)
            (variables[HookContract.CertificateVariable], variables[HookContract.KeyVariable]) = (certificate.CertificateFile, certificate.KeyFile);

        // Otherwise `dotnet run` leaves its build servers running.
        variables["MSBUILDDISABLENODEREUSE"] = "1";
        variables["DOTNET_CLI_USE_MSBUILD_SERVER"] = "0";
        variables["UseSharedCompilation"] = "false";
        return start;
    }

    private async Task<bool> IsPortOpenAsync(CancellationToken cancellation)
    {
        using var socket = new Socket(ports.EndPoint.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
        await socket.ConnectAsync(ports.EndPoint, cancellation).AsTask().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        return socket.Connected && !Dialer.IsConnectedToItself(socket);
    }
}
