using System.Reflection;

/// <summary>
/// A variable in a base image has every .NET process call this before its <c>Main</c>. Where TcpKv can run, it passes the
/// call on to TcpKv.Hook.dll beside it. It never throws, since that would end the process.
/// </summary>
internal static class StartupHook
{
    private const int OldestRuntime = 10;

    // A program that `tcpkv compare` starts gets the tool's own copy of TcpKv.Hook.dll, and a process can hold only one.
    private const string ToolVariable = "TCPKVTOOL_PROCESS_ID";

    public static void Initialize()
    {
        if (Environment.Version.Major < OldestRuntime || Environment.GetEnvironmentVariable(ToolVariable) is not null) return;

        try
        {
            string folder = Path.GetDirectoryName(typeof(StartupHook).Assembly.Location);
            Load(Path.Combine(folder, "TcpKv.Hook.dll")).GetType(nameof(StartupHook)).GetMethod(nameof(Initialize)).Invoke(null, null);
        }
        catch (Exception error)
        {
            Console.Error.WriteLine($"TcpKv's startup hook leaves this program alone: {error.GetBaseException().Message.TrimEnd()}");
        }
    }

    /// <summary>
    /// .NET Standard lacks <c>AssemblyLoadContext</c>. <c>Assembly.LoadFrom</c> won't do, since it would find the hook's copy of
    /// the engine when the hook asks whether the application has one.
    /// </summary>
    private static Assembly Load(string path)
    {
        Type context = Type.GetType("System.Runtime.Loader.AssemblyLoadContext, System.Runtime.Loader", throwOnError: true);
        return (Assembly)context.GetMethod("LoadFromAssemblyPath").Invoke(context.GetProperty("Default").GetValue(null), [path]);
    }
}
