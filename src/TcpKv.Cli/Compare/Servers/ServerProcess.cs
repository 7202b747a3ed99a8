using System.ComponentModel;
using System.Diagnostics;
using System.Net;
using System.Runtime.InteropServices;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal readonly record struct ServerSample(TimeSpan CpuTime, long ResidentBytes, int Threads);

/// <summary>A contender that is running. What is measured is the process that has the engine, and not a wrapper around it.</summary>
internal sealed partial class ServerProcess : IDisposable
{
    private const int ShownLines = 4;
    private const int KilledStatus = 137;

    private static readonly TimeSpan Poll = TimeSpan.FromMilliseconds(20);
    private static readonly TimeSpan CauseDelay = TimeSpan.FromSeconds(0.2);
    private static readonly TimeSpan OwnStartTimeout = TimeSpan.FromSeconds(60);

    private readonly ReportChannel _channel = new();
    private readonly ChildProcess _child;
    private Process? _engine;

    /// <summary>Starts the program. Call <see cref="WaitUntilListeningAsync"/> next.</summary>
    /// <exception cref="ContenderException">There is no such program.</exception>
    public ServerProcess(ProcessStartInfo start, Contender contender, CorePlan cores)
    {
        foreach ((string name, string value) in contender.Variables.Concat(_channel.Variables))
            start.Environment[name] = value;
        try
        {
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

    /// <summary>The address that its engine has bound for the load.</summary>
    public IPEndPoint EndPoint { get; private set; } = null!;

    public HookProgress Hook => _channel.Hook;

    /// <summary>The latest lines of the server's log.</summary>
    public IEnumerable<string> Log => _child.Lines;

    /// <summary>Starts one of the tool's own servers on free ports, and waits until it has bound the protocol's.</summary>
    /// <exception cref="ContenderException">It exited, or didn't listen in time.</exception>
    public static async Task<ServerProcess> StartAsync(
        Contender contender, LoadProtocol protocol, IReadOnlyList<string> extraArguments, CorePlan cores, CancellationToken cancellation)
    {
        string[] ports = protocol == LoadProtocol.Kv ? ["--Port", "0"] : ["--Port", "0", $"--{protocol}Port", "0"];
        if (protocol == LoadProtocol.Ingest && !contender.Arguments.Contains("--IngestLog"))
            ports = [.. ports, "--DiscardIngest", "true"];

        // This process holds the other end of the child's input, so the child ends even if this one is killed.
        ProcessStartInfo start = ChildProcess.OwnProgram(contender.Program, [.. ports, "--ExitWithStdin", "true", .. contender.Arguments, .. extraArguments]);
        var server = new ServerProcess(start, contender, cores);
        try
        {
            return await server.WaitUntilListeningAsync(port => port.Name.Equals($"{protocol}", StringComparison.OrdinalIgnoreCase), OwnStartTimeout, cancellation)
                ? server
                : throw server.Failure($"The server did not listen within {OwnStartTimeout.TotalSeconds} s.");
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

    /// <returns>False if it is running, but has not reported the wanted port within the time-out.</returns>
    /// <exception cref="ContenderException">It exited, or can't run its model on this system.</exception>
    public async Task<bool> WaitUntilListeningAsync(Func<ReportedPort, bool> isWanted, TimeSpan timeout, CancellationToken cancellation)
    {
        for (long start = Stopwatch.GetTimestamp(); ; await Task.Delay(Poll, cancellation))
        {
            // The exit is checked first, so that a report written just before it is not missed.
            bool hasExited = _child.HasExited;
            if (hasExited)
                _child.AwaitLastOutput();
            List<EngineReport> reports = _channel.Read();
            if (reports.Find(report => report.Refused is not null) is { } refusal)
                throw new ContenderException(refusal.Refused!) { IsUnavailable = true };
            if (reports.Find(report => report.Ports.Any(isWanted)) is { } found && TryAttach(found.Pid))
            {
                (Report, EndPoint) = (found, found.Ports.First(isWanted).Address!);
                return true;
            }
            if (hasExited)
                throw ExitFailure();
            if (Stopwatch.GetElapsedTime(start) > timeout)
                return false;
        }
    }

    public string[] ReportedEndPoints() => [.. _channel.Read().SelectMany(report => report.Ports).Select(port => port.EndPoint)];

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

    /// <summary>An error that says what happened, and adds what the server's output shows of the cause.</summary>
    public ContenderException Failure(string what)
    {
        string lastOutput = _child.ErrorOutput(ShownLines);
        return new ContenderException($"{what} {FailureCause.In(Log)}".Trim(), lastOutput);
    }

    public ContenderException ExitFailure() => Failure(!_child.HasExited
        ? "The server exited."
        : $"The server exited with status {_child.ExitCode}.{(_child.ExitCode == KilledStatus ? " It was killed, as the system does when memory runs out." : "")}");

    public AppCounters ReadCounters() => _channel.ReadCounters(Id);

    public void Dispose()
    {
        _child.Dispose();

        // If a wrapper has ended, ending the child reaches the engine's process only on Linux.
        _engine?.Kill(entireProcessTree: true);
        _engine?.Dispose();
        _channel.Dispose();
    }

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

    private bool TryAttach(int processId)
    {
        try
        {
            _engine = Process.GetProcessById(processId);
            return true;
        }
        catch (ArgumentException)
        {
            return false;
        }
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
