using System.ComponentModel;
using System.Diagnostics;
using System.Net;
using System.Runtime.InteropServices;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal readonly record struct ServerSample(TimeSpan CpuTime, long ResidentBytes, int Threads);

/// <summary>What a server must report to count as started.</summary>
internal sealed record Expectation(Func<ReportedPort, bool> IsWanted, TimeSpan Timeout)
{
    /// <summary>The port in words, for the message if it never comes.</summary>
    public string Where { get; init; } = "";

    /// <summary>Runs while there is no report yet, and throws if there will be none.</summary>
    public Func<ServerProcess, CancellationToken, Task>? CheckAsync { get; init; }

    /// <summary>Gives the likely cause of a start that failed.</summary>
    public Func<ServerProcess, string>? Hint { get; init; }
}

/// <summary>A contender that is running. What is measured is the process that has the engine, and not a wrapper around it.</summary>
internal sealed partial class ServerProcess : IDisposable
{
    private const int ShownLines = 4;
    private const int KilledStatus = 137;

    private static readonly TimeSpan Poll = TimeSpan.FromMilliseconds(20);
    private static readonly TimeSpan CauseDelay = TimeSpan.FromSeconds(0.2);

    private readonly ReportChannel _channel = new();
    private readonly ChildProcess _child;
    private List<EngineReport> _reports = [];
    private Process? _engine;

    private ServerProcess(ProcessStartInfo start, CorePlan cores)
    {
        try
        {
            _channel.Offer(start);
            _child = new ChildProcess(start, cores);
        }
        catch
        {
            _channel.Dispose();
            throw;
        }
    }

    public int Id => _engine!.Id;

    public bool HasExited => _engine?.HasExited ?? _child.HasExited;

    /// <summary>What its engine says that it runs.</summary>
    public EngineReport Report { get; private set; } = null!;

    public HookProgress Hook => _channel.Hook;

    /// <summary>The latest lines of the server's log.</summary>
    public IEnumerable<string> Log => _child.Lines;

    /// <summary>Starts one of the tool's own servers on free ports, and waits until it has bound the protocol's.</summary>
    /// <exception cref="ContenderException">It exited, or didn't listen in time.</exception>
    public static Task<ServerProcess> StartAsync(
        Contender contender, LoadProtocol protocol, IReadOnlyList<string> extraArguments, CorePlan cores, CancellationToken cancellation)
    {
        // This process holds the other end of the child's input, so the child ends even if this one is killed.
        string[] ports = protocol == LoadProtocol.Kv ? ["--Port", "0"] : ["--Port", "0", $"--{protocol}Port", "0"];
        if (protocol == LoadProtocol.Ingest && !contender.Arguments.Contains("--IngestLog"))
            ports = [.. ports, "--DiscardIngest", "true"];

        ProcessStartInfo start = ChildProcess.OwnProgram(contender.Program, [.. ports, "--ExitWithStdin", "true", .. contender.Arguments, .. extraArguments]);
        return StartAsync(start, contender, new Expectation(port => IsNamed(port, $"{protocol}"), TimeSpan.FromSeconds(60)), cores, cancellation);
    }

    /// <exception cref="ContenderException">It exited, or didn't listen in time.</exception>
    public static async Task<ServerProcess> StartAsync(
        ProcessStartInfo start, Contender contender, Expectation expectation, CorePlan cores, CancellationToken cancellation)
    {
        foreach ((string name, string value) in contender.Variables)
            start.Environment[name] = value;
        var server = new ServerProcess(start, cores);
        try
        {
            await server.WaitUntilListeningAsync(expectation, cancellation);
            return server;
        }
        catch
        {
            server.Dispose();
            throw;
        }
    }

    /// <summary>Adds to an error what the server's own output says about it. If the server has exited, that is the error.</summary>
    public static async Task<Exception> ExplainAsync(Exception error, ServerProcess? server, CancellationToken cancellation)
    {
        // A closed socket is noticed before its cause: a crash, or a Ctrl+C, which reaches the servers too and is no failure.
        await Task.Delay(CauseDelay, cancellation);
        return server is { HasExited: true } ? server.ExitFailure()
            : FailureCause.In(server?.Log ?? []) is not "" and string cause
                ? new ContenderException($"{Wording.Sentence(error.Message)} {cause}", (error as ContenderException)?.Output ?? "")
                : error;
    }

    public IPEndPoint EndPoint(string listener) => EndPoint(port => IsNamed(port, listener));

    public IPEndPoint EndPoint(Func<ReportedPort, bool> isWanted) => _reports.SelectMany(report => report.Ports).First(isWanted).Address!;

    /// <summary>CPU time of all the server's threads, in user and kernel mode. It is cheap enough to read under load.</summary>
    public TimeSpan CpuTime()
    {
        // Process.TotalProcessorTime counts in ticks of 10 ms on Linux, which is too coarse for a short round.
        if (OperatingSystem.IsLinux() && clock_getcpuclockid(Id, out int clock) == 0 && clock_gettime(clock, out Timespec time) == 0)
            return TimeSpan.FromSeconds(time.Seconds) + TimeSpan.FromTicks(time.Nanoseconds / TimeSpan.NanosecondsPerTick);
        return Inspect(process => process.TotalProcessorTime);
    }

    public ServerSample Sample()
    {
        // Process.Threads reads a file for each thread on Linux, and a server may have thousands.
        string status = $"/proc/{Id}/status";
        return KernelFiles.Numbers(KernelFiles.Field(status, "VmRSS")) is [long kilobytes]
            && KernelFiles.Numbers(KernelFiles.Field(status, "Threads")) is [long threads]
            ? new ServerSample(CpuTime(), kilobytes * 1024, (int)threads)
            : Inspect(process => new ServerSample(CpuTime(), process.WorkingSet64, process.Threads.Count));
    }

    /// <summary>CPU time by thread id, as coarse as the system's scheduler counts it.</summary>
    public Dictionary<int, TimeSpan> ThreadCpuTimes() =>
        Inspect(process => process.Threads.Cast<ProcessThread>().ToDictionary(thread => thread.Id, CpuTimeOf));

    /// <summary>The exit status and last words of a server that has exited.</summary>
    public ContenderException ExitFailure() => Failure(DescribeExit());

    public AppCounters ReadCounters() => _channel.ReadCounters(Id);

    public void Dispose()
    {
        _child.Dispose();

        // Only Linux finds a process whose wrapper has ended.
        _engine?.Kill(entireProcessTree: true);
        _engine?.Dispose();
        _channel.Dispose();
    }

    private static bool IsNamed(ReportedPort port, string name) => port.Name.Equals(name, StringComparison.OrdinalIgnoreCase);

    private static TimeSpan CpuTimeOf(ProcessThread thread)
    {
        try
        {
            return thread.TotalProcessorTime;
        }
        catch (InvalidOperationException)
        {
            // The runtime's own threads come and go.
            return default;
        }
    }

    private async Task WaitUntilListeningAsync(Expectation expectation, CancellationToken cancellation)
    {
        for (long start = Stopwatch.GetTimestamp(); ; await Task.Delay(Poll, cancellation))
        {
            // Asked first, so that a report written just before the exit is not missed.
            bool hasExited = _child.HasExited;
            if (hasExited)
                _child.AwaitLastOutput();
            _reports = _channel.Read();
            if (_reports.Find(report => report.Refused is not null) is { } refusal)
                throw new ContenderException(refusal.Refused!) { IsUnavailable = true };
            if (_reports.Find(report => report.Ports.Any(expectation.IsWanted)) is { } found && TryAttach(found))
                return;
            if (hasExited)
                throw FailedStart(DescribeExit());

            if (expectation.CheckAsync is { } check)
                await check(this, cancellation);
            if (Stopwatch.GetElapsedTime(start) > expectation.Timeout)
                throw FailedStart(DescribeSilence(expectation));
        }

        ContenderException FailedStart(string what) => Failure($"{what} {expectation.Hint?.Invoke(this)}".Trim());
    }

    private ContenderException Failure(string what)
    {
        string lastOutput = _child.LastWords(ShownLines);
        return new ContenderException($"{what} {FailureCause.In(Log)}".Trim(), lastOutput);
    }

    private string DescribeExit() => !_child.HasExited ? "The server exited."
        : $"The server exited with status {_child.ExitCode}.{(_child.ExitCode == KilledStatus ? " It was killed, as the system does when memory runs out." : "")}";

    private bool TryAttach(EngineReport report)
    {
        try
        {
            _engine = Process.GetProcessById(report.Pid);
            Report = report;
            return true;
        }
        catch (ArgumentException)
        {
            return false;
        }
    }

    private string DescribeSilence(Expectation expectation)
    {
        string[] others = [.. _reports.SelectMany(report => report.Ports).Select(port => port.EndPoint)];
        string instead = others.Length > 0 ? $" It listens on {string.Join(", ", others)}." : "";
        return $"The server did not listen{expectation.Where} within {expectation.Timeout.TotalSeconds} s.{instead}";
    }

    private T Inspect<T>(Func<Process, T> read)
    {
        try
        {
            _engine!.Refresh();
            return read(_engine);
        }
        catch (Exception error) when (error is InvalidOperationException or Win32Exception)
        {
            throw HasExited ? ExitFailure() : new ContenderException(error.Message);
        }
    }

    [LibraryImport("libc")]
    private static partial int clock_getcpuclockid(int processId, out int clock);

    [LibraryImport("libc")]
    private static partial int clock_gettime(int clock, out Timespec time);

    private readonly record struct Timespec(nint Seconds, nint Nanoseconds);
}
