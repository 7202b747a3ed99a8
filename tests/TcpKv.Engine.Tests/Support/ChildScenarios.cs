using System.Diagnostics;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Text;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Engine.Tests.Support;

/// <summary>Scenes that change the whole process, so that a test runs each in a child and reads what it prints.</summary>
internal static class ChildScenarios
{
    /// <summary>Runs the scenario once for each argument, all in one child, and returns a line for each.</summary>
    public static string Run(string scenario, params string[] arguments)
    {
        var start = new ProcessStartInfo(Environment.GetEnvironmentVariable("DOTNET_HOST_PATH") ?? "dotnet", [typeof(ChildScenarios).Assembly.Location, scenario, .. arguments])
        {
            RedirectStandardOutput = true,
            RedirectStandardError = true,
        };

        // Another test's server sets this variable for a moment as it starts, and the child would keep it.
        start.Environment.Remove("DOTNET_SYSTEM_NET_SOCKETS_THREAD_COUNT");
        using Process child = Process.Start(start)!;
        if (!child.WaitForExit(2 * Wait.Limit)) child.Kill();
        return (child.StandardOutput.ReadToEnd() + child.StandardError.ReadToEnd()).Trim();
    }

    public static string DescribeSocketThreads(string inlineCompletions)
    {
        Engine.Core.Connection? connection = null;
        using var server = new ScriptServer(
            Contenders.EventLoop,
            options => (options.InlineCompletions, options.Loops) = (bool.Parse(inlineCompletions), 3),
            createHandler: () => new Lines((string _, ref Outbox outbox) =>
            {
                connection = outbox.Core;
                outbox.Write(Encoding.ASCII.GetBytes($"{(Thread.CurrentThread.IsThreadPoolThread ? "pool" : Thread.CurrentThread.Name)}\n"));
            }));
        Peer peer = server.Connect();
        peer.Ask("first");

        // A request that is there before its receive starts is handled by whichever thread started it.
        // The run that sent the reply holds the connection's lock until the next receive is pending.
        Monitor.Enter(connection!);
        Monitor.Exit(connection!);
        string handlerThread = peer.Ask("second");

        int threads = Directory.GetDirectories("/proc/self/task").Count(task => File.ReadAllText($"{task}/comm") == ".NET Sockets\n");
        int variables = Environment.GetEnvironmentVariables().Keys.Cast<string>().Count(name => name.StartsWith("DOTNET_SYSTEM_NET_SOCKETS_", StringComparison.Ordinal));
        return $"handler={handlerThread} threads={threads} variables={variables}";
    }

    public static string AskForInlineTooLate(string model)
    {
        using var earlier = new Socket(SocketType.Stream, ProtocolType.Tcp);
        return Assert.Throws<TcpServerStartException>(() => new ScriptServer(model, options => options.InlineCompletions = true)).Message;
    }

    /// <summary>Something else in the process takes every descriptor, with a client waiting, and later gives them back.</summary>
    public static string ExhaustDescriptors(string model)
    {
        const int OpenFiles = 7;
        Assert.Equal(0, setrlimit(OpenFiles, [1024, 1024]));
        FillThreadPool();
        using var server = new ScriptServer(model);
        Peer established = server.ConnectAndGreet();
        using var waiting = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        Wait.Until(() => new SocketException(24).Message.Length > 0 && server.Log.Count("listening") == 1, "the code used below to load");

        List<SafeFileHandle> hogs = TakeEveryDescriptor();
        waiting.Connect(server.Listener.EndPoint);
        // A blocking accept has set its descriptor aside already, so there it is the new thread that fails.
        Wait.Until(() => server.Log.Count("Accepting is paused") + server.Log.Count("limit on threads") == 1, "the failure to be logged");
        TimeSpan cpuBefore = Environment.CpuUsage.TotalTime;
        bool wasSilent = established.IsSilentFor(TimeSpan.FromSeconds(1));
        bool spun = Environment.CpuUsage.TotalTime - cpuBefore > TimeSpan.FromSeconds(0.4);
        string during = established.Ask("during");

        hogs.ForEach(hog => hog.Dispose());
        return $"silent={wasSilent} spun={spun} {during} {server.Connect().Ask("after")}";
    }

    public static string StartWithoutIoUring(string model)
    {
        Seccomp.ForbidIoUringOnThisThread();
        if (model == Contenders.Auto)
        {
            using var server = new ScriptServer(model);
            server.Log.ExpectOne("Auto chose MultiLoop: io_uring is forbidden here");
            return $"{server.Server.Model}";
        }

        (int status, string output) = ServerProcess.Run(model);
        return $"status {status}: {output}";
    }

    public static string StartWithUnusedSocket(string listenPid)
    {
        Environment.SetEnvironmentVariable("LISTEN_PID", listenPid == "own" ? $"{Environment.ProcessId}" : null);
        Environment.SetEnvironmentVariable("LISTEN_FDS", "1");
        Environment.SetEnvironmentVariable("LISTEN_FDNAMES", "MQQT");

        // The socket that goes unused has the port, so the start fails, and only the warning says why.
        using var unused = new TcpListener(System.Net.IPAddress.Loopback, 0);
        unused.Start();
        var log = new RecordingLog();
        using var server = new TcpServer(ScriptServer.OptionsFor(Contenders.EventLoop), log);
        server.Listen(unused.LocalEndpoint, () => new ScriptHandler(new ScriptState()), new() { Name = "MQTT" });
        Assert.Throws<TcpServerStartException>(server.Start);
        return $"misnamed={log.Count("'MQQT', but this server's ports are MQTT")} missing={log.Count("LISTEN_PID isn't set")}";
    }

    private static void Main(string[] arguments)
    {
        foreach (string argument in arguments[1..]) Console.WriteLine(Play(arguments[0], argument));
    }

    private static string Play(string scenario, string argument) => scenario switch
    {
        nameof(DescribeSocketThreads) => DescribeSocketThreads(argument),
        nameof(AskForInlineTooLate) => AskForInlineTooLate(argument),
        nameof(ExhaustDescriptors) => ExhaustDescriptors(argument),
        nameof(StartWithoutIoUring) => StartWithoutIoUring(argument),
        nameof(StartWithUnusedSocket) => StartWithUnusedSocket(argument),
        _ => throw new ArgumentException($"There is no scenario {scenario}."),
    };

    // The runtime aborts if its pool grows with no descriptor free. That is why the engine's own limit keeps a reserve.
    private static void FillThreadPool()
    {
        int threads = Environment.ProcessorCount;
        Assert.True(ThreadPool.SetMaxThreads(threads, threads));
        using var together = new Barrier(threads);
        Task.WaitAll(Enumerable.Range(0, threads).Select(_ => Task.Run(together.SignalAndWait)));
    }

    private static List<SafeFileHandle> TakeEveryDescriptor()
    {
        List<SafeFileHandle> hogs = [];
        while (dup(1) is var descriptor and >= 0) hogs.Add(new SafeFileHandle(descriptor, ownsHandle: true));
        return hogs;
    }

    [DllImport("libc")]
    private static extern int setrlimit(int resource, ulong[] limits);

    [DllImport("libc")]
    private static extern int dup(int descriptor);
}
