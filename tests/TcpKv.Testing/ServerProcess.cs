using System.Diagnostics;
using System.Globalization;

namespace TcpKv.Testing;

/// <summary>A server in a child process: for signals, exit statuses, crashes and process-wide settings.</summary>
public sealed class ServerProcess : RunningServer
{
    /// <summary>The start-up log's last line.</summary>
    private const string Started = "Options: ";

    private ServerProcess(string program, IEnumerable<string> arguments)
    {
        string executable = Path.Combine(AppContext.BaseDirectory, OperatingSystem.IsWindows() ? program + ".exe" : program);
        Process = new Process
        {
            StartInfo = new(executable, arguments) { RedirectStandardInput = true, RedirectStandardOutput = true, RedirectStandardError = true },
        };
        Process.OutputDataReceived += RecordLine;
        Process.ErrorDataReceived += RecordLine;
        Process.Start();
        Process.BeginOutputReadLine();
        Process.BeginErrorReadLine();
    }

    public Process Process { get; }

    /// <summary>Starts a contender on free ports, and waits until it serves. It can't outlive this process.</summary>
    public static ServerProcess Start(string contender, params string[] options) =>
        StartProgram(ProgramFor(contender), Started, ArgumentsFor(contender, options));

    /// <summary>As <see cref="Start"/>, for a test that sends SIGHUP, which a run under nohup would have the server ignore.</summary>
    public static ServerProcess StartHearingHangUp(string contender, params string[] options)
    {
        if (!OperatingSystem.IsLinux())
            return Start(contender, options);

        string program = Path.Combine(AppContext.BaseDirectory, ProgramFor(contender));
        return StartProgram("/usr/bin/env", Started, ["--default-signal=HUP", program, .. ArgumentsFor(contender, options)]);
    }

    /// <summary>Starts a program, given by its path or built beside the tests, and waits until it prints <paramref name="readyText"/>.</summary>
    public static ServerProcess StartProgram(string program, string readyText, params string[] arguments)
    {
        var server = new ServerProcess(program, arguments);
        try
        {
            Wait.Until(() => server.Log.Contains(readyText, StringComparison.Ordinal) || server.Process.HasExited, $"{program} to start");
            return server.Process.HasExited
                ? throw new InvalidOperationException($"{program} exited with status {server.WaitForExit()}:\n{server.Log}")
                : server;
        }
        catch
        {
            server.Dispose();
            throw;
        }
    }

    /// <summary>Runs a contender that is expected to exit by itself.</summary>
    public static (int Status, string Output) Run(string contender, params string[] options) =>
        RunProgram(ProgramFor(contender), [.. Contenders.OptionsFor(contender), .. options]);

    /// <summary>Runs any program that is expected to exit by itself.</summary>
    public static (int Status, string Output) RunProgram(string program, params string[] arguments)
    {
        using var server = new ServerProcess(program, arguments);
        return (server.WaitForExit(), server.Log);
    }

    /// <summary>Begins a drain: by SIGTERM, or by closing standard input on Windows, which has no such signal.</summary>
    public void Terminate()
    {
        if (OperatingSystem.IsWindows())
        {
            Process.StandardInput.Close();
            return;
        }

        using var kill = Process.Start("sh", ["-c", string.Create(CultureInfo.InvariantCulture, $"kill -TERM {Process.Id}")]);
        kill.WaitForExit();
    }

    /// <summary>Ends the process as a crash would.</summary>
    public void Kill()
    {
        Process.Kill();
        WaitForExit();
    }

    /// <summary>The exit status, once the whole log has been read.</summary>
    public int WaitForExit()
    {
        Wait.For(() => Process.WaitForExitAsync());
        return Process.ExitCode;
    }

    protected override void Release()
    {
        Kill();
        Process.Dispose();
    }

    private static string ProgramFor(string contender) => Contenders.IsBaseline(contender) ? "TcpKv.KestrelBaseline" : "TcpKv.Server";

    private static string[] ArgumentsFor(string contender, string[] options) =>
        [.. Contenders.OptionsFor(contender), "--ExitWithStdin", "true", .. options];

    private void RecordLine(object sender, DataReceivedEventArgs line)
    {
        if (line.Data is not null)
            Record(line.Data);
    }
}
