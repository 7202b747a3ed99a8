using TcpKv.Cli.Tests.Compare;

namespace TcpKv.Cli.Tests.Hook;

/// <summary>Writes the hook to a folder, and runs a web app under it that prints what the hook did.</summary>
public abstract class HookedProbe : IDisposable
{
    protected const string OnTcpKv = "Transport: TcpKv.AspNetCore.";
    protected const string OnKestrel = "Transport: Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets.";
    protected const string NoSpinning = "Spin limit: 0.";
    protected const string Polled = "An early connection resumes on: TcpKv";
    protected const string LeftAlone = "leaves this program alone";

    protected TempFolder Folder { get; } = new();

    public void Dispose()
    {
        Folder.Dispose();
        GC.SuppressFinalize(this);
    }

    protected static async Task<string> RunAsync(int expectedStatus, string program, string[] arguments, params string[] variables)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Elsewhere TcpKv is off by default.");
        (int status, string output) = await Task.Run(() => Testing.ServerProcess.RunProgram("/usr/bin/env", [.. variables, program, .. arguments]));
        Assert.True(status == expectedStatus, $"Status {status}: {output}");
        return output;
    }

    protected async Task<string> RunProbeAsync(int expectedStatus, string arguments, params string[] variables) =>
        await RunAsync(expectedStatus, Examples.HookProbe, arguments.Split(' '), [await WriteHookAsync(), .. variables]);

    /// <summary>Gives the line that the command prints.</summary>
    protected async Task<string> WriteHookAsync()
    {
        (int status, string output) = await Samples.ToolAsync("hook", "--Output", Folder.Path);
        Assert.True(status == ExitCodes.Success, output);
        return output.TrimEnd();
    }
}
