using System.Collections.Concurrent;
using System.Diagnostics;

namespace TcpKv.Testing;

/// <summary>Another program, whose output can be read while it runs. Disposing it ends it.</summary>
public sealed class ProgramRun : IDisposable
{
    private readonly ConcurrentQueue<string> _lines = new();

    public ProgramRun(string program, params string[] arguments)
    {
        Process = Process.Start(new ProcessStartInfo(program, arguments)
        {
            RedirectStandardInput = true,
            RedirectStandardOutput = true,
            RedirectStandardError = true,
        })!;
        Process.OutputDataReceived += Keep;
        Process.ErrorDataReceived += Keep;
        Process.BeginOutputReadLine();
        Process.BeginErrorReadLine();
    }

    public Process Process { get; }

    public string Output => string.Join('\n', _lines);

    /// <summary>Runs a program that must succeed, and gives what it printed.</summary>
    public static string Succeed(string program, params string[] arguments)
    {
        using var run = new ProgramRun(program, arguments);
        return run.WaitForExit() == 0 ? run.Output : throw new InvalidOperationException($"{program} exited with {run.Process.ExitCode}:\n{run.Output}");
    }

    public static void Signal(int processId, string signal) => Succeed("sh", "-c", $"kill -{signal} {processId}");

    public void WaitFor(string text)
    {
        try
        {
            Wait.Until(() => Output.Contains(text, StringComparison.Ordinal), $"'{text}'");
        }
        catch (TimeoutException error)
        {
            throw new TimeoutException($"{error.Message} It printed:\n{Output}");
        }
    }

    public int WaitForExit()
    {
        Wait.For(() => Process.WaitForExitAsync());
        return Process.ExitCode;
    }

    public void Dispose()
    {
        // Killing a tree reads the whole system's table of processes, even if the program has ended.
        if (!Process.HasExited)
            Process.Kill(entireProcessTree: true);
        Process.WaitForExit(Wait.Limit);
        Process.Dispose();
    }

    private void Keep(object sender, DataReceivedEventArgs line)
    {
        if (line.Data is not null)
            _lines.Enqueue(line.Data);
    }
}
