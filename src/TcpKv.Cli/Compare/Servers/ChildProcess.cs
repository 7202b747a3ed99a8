using System.Collections.Concurrent;
using System.ComponentModel;
using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Cli.Compare;

/// <summary>A program that the comparison started, with its latest output. Disposing it ends it and all that it started.</summary>
internal sealed class ChildProcess : IDisposable
{
    private const int KeptLines = 40;
    private const int MaxLineLength = 400;

    private static readonly TimeSpan LastOutputTimeout = TimeSpan.FromSeconds(1);

    private readonly Process _process;
    private readonly Descendants? _descendants;
    private readonly TaskCompletionSource _exited = new(TaskCreationOptions.RunContinuationsAsynchronously);
    private readonly ConcurrentQueue<string> _output = new();
    private readonly ConcurrentQueue<string> _errors = new();

    /// <exception cref="ContenderException">There is no such program.</exception>
    public ChildProcess(ProcessStartInfo start, CorePlan cores)
        : this(start, cores, new Descendants(start))
    {
        _process.OutputDataReceived += (_, line) => Keep(line.Data, _output);
        _process.BeginOutputReadLine();
    }

    private ChildProcess(ProcessStartInfo start, CorePlan cores, Descendants? descendants)
    {
        _descendants = descendants;
        _process = Launch(start, cores);
        _process.Exited += (_, _) => _exited.TrySetResult();
        _process.EnableRaisingEvents = true;
        _process.ErrorDataReceived += (_, line) => Keep(line.Data, _errors);
        _process.BeginErrorReadLine();
    }

    public bool HasExited => _process.HasExited;

    public int ExitCode => _process.ExitCode;

    public IEnumerable<string> Lines => _output.Concat(_errors);

    public StreamWriter Input => _process.StandardInput;

    /// <summary>Only for a process from <see cref="StartHelper"/>.</summary>
    public StreamReader Output => _process.StandardOutput;

    /// <summary>
    /// Starts a load generator, on this process's cores, whose output is the caller's to read. What it detaches from itself
    /// is left alone: a master connection of ssh may serve the user's other sessions.
    /// </summary>
    /// <exception cref="ContenderException">There is no such program.</exception>
    public static ChildProcess StartHelper(ProcessStartInfo start) => new(start, CorePlan.Shared, descendants: null);

    /// <summary>How to start one of the programs that come with the tool.</summary>
    public static ProcessStartInfo OwnProgram(string program, IEnumerable<string> arguments)
    {
        // An installed tool has no executables, only assemblies; a self-contained build has no dotnet host.
        string suffix = OperatingSystem.IsWindows() ? ".exe" : "";
        string path = Path.Combine(AppContext.BaseDirectory, program);
        string host = Path.GetFullPath(Path.Combine(RuntimeEnvironment.GetRuntimeDirectory(), "..", "..", "..", "dotnet" + suffix));
        return WithoutServerVariables(File.Exists(host) ? new ProcessStartInfo(host, [path + ".dll", .. arguments]) : new ProcessStartInfo(path + suffix, arguments));
    }

    public static ProcessStartInfo WithoutServerVariables(ProcessStartInfo start)
    {
        foreach (string variable in start.Environment.Keys.Where(IsServerVariable).ToList())
            start.Environment.Remove(variable);
        return start;
    }

    /// <summary>Whether an environment variable would change a contender's options behind the comparison's back.</summary>
    public static bool IsServerVariable(string variable) =>
        variable.StartsWith("TCPKV_", StringComparison.OrdinalIgnoreCase)
        || variable.StartsWith("DOTNET_SYSTEM_NET_SOCKETS_", StringComparison.OrdinalIgnoreCase);

    /// <summary>Once it has exited, waits for the rest of what it wrote. The wait is short, since a child may keep its streams open.</summary>
    public void AwaitLastOutput()
    {
        if (HasExited)
            Task.WaitAny([_process.WaitForExitAsync()], LastOutputTimeout);
    }

    /// <summary>The first lines of its errors, where an exception names its cause, or else the last of its output.</summary>
    public string ErrorOutput(int lines)
    {
        AwaitLastOutput();
        return string.Join(' ', _errors.IsEmpty ? _output.TakeLast(lines) : _errors.Take(lines));
    }

    /// <summary>The last lines of its output, and of its errors.</summary>
    public string LastLines(int lines)
    {
        AwaitLastOutput();
        return string.Join(' ', _output.TakeLast(lines).Concat(_errors.TakeLast(lines)));
    }

    /// <summary>Keeps a line that the caller read and has no use for.</summary>
    public void KeepOutput(string line) => Keep(line, _output);

    /// <returns>False if it is still running after the time-out.</returns>
    public async Task<bool> WaitForExitAsync(TimeSpan timeout, CancellationToken cancellation)
    {
        await _exited.Task.WaitAsync(timeout, cancellation).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        cancellation.ThrowIfCancellationRequested();
        return HasExited;
    }

    /// <summary>Closes its input, on which a worker ends by itself, and gives it this long to do so.</summary>
    public void CloseInputAndDispose(TimeSpan timeout)
    {
        Input.BaseStream.Dispose();
        _process.WaitForExit(timeout);
        Dispose();
    }

    public void Dispose()
    {
        _process.Kill(entireProcessTree: true);
        _process.WaitForExit(LastOutputTimeout);
        _process.Dispose();
        _descendants?.Kill();
    }

    private static Process Launch(ProcessStartInfo start, CorePlan cores)
    {
        start.RedirectStandardInput = start.RedirectStandardOutput = start.RedirectStandardError = true;
        try
        {
            return cores.StartServer(start);
        }
        catch (Win32Exception error)
        {
            string cause = Directory.Exists(start.FileName) ? "It is a folder" : new Win32Exception(error.NativeErrorCode).Message;
            throw new ContenderException($"Can't start {PlainText.Of(start.FileName)}: {cause}.") { IsBadCommand = true };
        }
    }

    private static void Keep(string? line, ConcurrentQueue<string> kept)
    {
        // A stack trace would push out the line that says what went wrong.
        if (string.IsNullOrWhiteSpace(line) || line.StartsWith("   at ", StringComparison.Ordinal))
            return;

        kept.Enqueue(PlainText.Of(string.Concat(line.Trim().Take(MaxLineLength))));
        if (kept.Count > KeptLines)
            kept.TryDequeue(out _);
    }
}
