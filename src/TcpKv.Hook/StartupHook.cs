using System.Diagnostics;
using TcpKv.Hook;

/// <summary>
/// This is called before the program's <c>Main</c>, and found by this name, in no namespace: by the runtime under <c>tcpkv compare</c>,
/// and otherwise by TcpKv.StartupHook.dll. It also runs in programs with no ASP.NET Core, so it must name none of its types.
/// </summary>
internal static class StartupHook
{
    public static void Initialize()
    {
        Progress.Mark(HookContract.LoadedFile);
        CounterExport.Start();
        if (int.TryParse(Environment.GetEnvironmentVariable(HookContract.ToolVariable), out int toolId))
            new Thread(() => EndWith(toolId)) { Name = "TcpKv tool watch", IsBackground = true }.Start();
        if (!HookedApp.HasKestrel) return;

        WebHostSetup.BeforeMain();
        DiagnosticListener.AllListeners.Subscribe(new HostObserver());
    }

    /// <summary>A tool that is killed can't stop what it started.</summary>
    private static void EndWith(int toolId)
    {
        try
        {
            using var tool = Process.GetProcessById(toolId);
            while (!tool.HasExited)
                Thread.Sleep(TimeSpan.FromSeconds(1));
        }
        catch (ArgumentException)
        {
            // It has gone already.
        }
        Environment.Exit(1);
    }
}
