using System.Collections.Concurrent;
using System.ComponentModel;
using System.Diagnostics;
using System.Net;
using System.Runtime.InteropServices;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Compare;

internal readonly record struct ServerSample(TimeSpan CpuTime, long ResidentBytes, int Threads);

/// <summary>A contender can't go on. The message is shown in its row, and the others carry on.</summary>
internal sealed class ContenderException(string message, bool isUnavailable = false) : Exception(message)
{
    /// <summary>This system can't run the contender at all, which is no fault of the contender's.</summary>
    public bool IsUnavailable => isUnavailable;
}

/// <summary>A contender running as a child process, on free loopback ports.</summary>
internal sealed partial class ServerProcess : IDisposable
{
    private const int KeptLogLines = 40;
    private const int RefusedToStartStatus = 1;

    private static readonly TimeSpan StartTimeout = TimeSpan.FromSeconds(60);

    private static readonly Dictionary<string, string> ListenerByOption = new()
    {
        ["--Port"] = "Kv",
        ["--CoTcpPort"] = "CoTcp",
        ["--IngestPort"] = "Ingest",
        ["--HeartbeatPort"] = "Heartbeat",
    };

    private readonly Process _process;
    private readonly string[] _listeners;
    private readonly ConcurrentDictionary<string, IPEndPoint> _endPoints = new(StringComparer.OrdinalIgnoreCase);
    private readonly ConcurrentQueue<string> _log = new();
    private readonly ConcurrentQueue<string> _errors = new();
    private readonly TaskCompletionSource _listening = new(TaskCreationOptions.RunContinuationsAsynchronously);

    private ServerProcess(Process process, string[] listeners)
    {
        _process = process;
        _listeners = listeners;
        process.OutputDataReceived += (_, line) => OnLine(line.Data, _log);
        process.ErrorDataReceived += (_, line) => OnLine(line.Data, _errors);
        process.BeginOutputReadLine();
        process.BeginErrorReadLine();
    }

    public int Id => _process.Id;

    public bool HasExited => _process.HasExited;

    /// <summary>The sentence in which the server said what <c>--Model Auto</c> stands for here.</summary>
    public string? ModelChoice { get; private set; }

    /// <summary>The latest lines of the server's log.</summary>
    public IEnumerable<string> Log => _log.Concat(_errors);

    /// <summary>Starts a contender, and waits until it has bound the KV port and every other port that its arguments name.</summary>
    /// <exception cref="ContenderException">It exited, or didn't listen in time.</exception>
    public static async Task<ServerProcess> StartAsync(
        Contender contender, IReadOnlyList<string> extraArguments, CorePlan cores, CancellationToken cancellation)
    {
        // This process holds the other end of the child's input, so the child ends even if this one is killed.
        string[] arguments = ["--Port", "0", "--ExitWithStdin", "true", .. contender.Arguments, .. extraArguments];
        string[] listeners = [.. arguments.Where(ListenerByOption.ContainsKey).Select(option => ListenerByOption[option])];
        var server = new ServerProcess(Launch(contender.Program, arguments, cores), listeners);
        try
        {
            await server.WaitUntilListeningAsync(contender, cancellation);
            return server;
        }
        catch
        {
            server.Dispose();
            throw;
        }
    }

    /// <summary>Whether an environment variable would change a contender's options behind the comparison's back.</summary>
    public static bool IsWithheld(string variable) =>
        variable.StartsWith("TCPKV_", StringComparison.OrdinalIgnoreCase)
        || variable.StartsWith("DOTNET_SYSTEM_NET_SOCKETS_", StringComparison.OrdinalIgnoreCase);

    public IPEndPoint EndPoint(string listener) => _endPoints[listener];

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
    public string DescribeExit() => $"The server exited with status {_process.ExitCode}. {LastWords()}".Trim();

    public void Dispose()
    {
        _process.Kill();
        _process.WaitForExit();
        _process.Dispose();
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

    public static Process Launch(string program, string[] arguments, CorePlan cores)
    {
        // An installed tool has no executables, only assemblies; a self-contained build has no dotnet host.
        string suffix = OperatingSystem.IsWindows() ? ".exe" : "";
        string path = Path.Combine(AppContext.BaseDirectory, program);
        string host = Path.GetFullPath(Path.Combine(RuntimeEnvironment.GetRuntimeDirectory(), "..", "..", "..", "dotnet" + suffix));
        var start = File.Exists(host) ? new ProcessStartInfo(host, [path + ".dll", .. arguments]) : new ProcessStartInfo(path + suffix, arguments);
        start.RedirectStandardInput = start.RedirectStandardOutput = start.RedirectStandardError = true;
        foreach (string variable in start.Environment.Keys.Where(IsWithheld).ToList())
            start.Environment.Remove(variable);

        try
        {
            return cores.StartServer(start);
        }
        catch (Win32Exception error)
        {
            throw new ContenderException(error.Message);
        }
    }

    private async Task WaitUntilListeningAsync(Contender contender, CancellationToken cancellation)
    {
        using var waiting = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
        waiting.CancelAfter(StartTimeout);
        await Task.WhenAny(_listening.Task, _process.WaitForExitAsync(waiting.Token));
        await waiting.CancelAsync();
        cancellation.ThrowIfCancellationRequested();
        if (_listening.Task.IsCompleted)
            return;
        if (!HasExited)
            throw new ContenderException($"The server did not listen within {StartTimeout.TotalSeconds} s. {LastWords()}");

        // A free loopback port can always be bound, so this status can only mean that the system lacks the model.
        throw contender.NeedsSystemSupport && _process.ExitCode == RefusedToStartStatus
            ? new ContenderException(LastWords(), isUnavailable: true)
            : new ContenderException(DescribeExit());
    }

    private string LastWords() => _errors.IsEmpty ? _log.LastOrDefault() ?? "" : string.Join(' ', _errors.Take(2));

    private T Inspect<T>(Func<Process, T> read)
    {
        try
        {
            _process.Refresh();
            return read(_process);
        }
        catch (Exception error) when (error is InvalidOperationException or Win32Exception)
        {
            throw new ContenderException(HasExited ? DescribeExit() : error.Message);
        }
    }

    private void OnLine(string? line, ConcurrentQueue<string> kept)
    {
        if (string.IsNullOrWhiteSpace(line))
            return;

        kept.Enqueue(line.Trim());
        if (kept.Count > KeptLogLines)
            kept.TryDequeue(out _);

        if (ChoiceLine().Match(line) is { Success: true } choice)
            ModelChoice = choice.Value + ".";
        if (ListeningLine().Match(line) is { Success: true } match && IPEndPoint.TryParse(match.Groups[2].Value, out IPEndPoint? endPoint))
        {
            _endPoints[match.Groups[1].Value] = endPoint;
            if (_listeners.All(_endPoints.ContainsKey))
                _listening.TrySetResult();
        }
    }

    [GeneratedRegex(@"(\w+) listening on (\S+:\d+)")]
    private static partial Regex ListeningLine();

    [GeneratedRegex(@"Auto chose \w+")]
    private static partial Regex ChoiceLine();

    [LibraryImport("libc")]
    private static partial int clock_getcpuclockid(int processId, out int clock);

    [LibraryImport("libc")]
    private static partial int clock_gettime(int clock, out Timespec time);

    private readonly record struct Timespec(nint Seconds, nint Nanoseconds);
}
