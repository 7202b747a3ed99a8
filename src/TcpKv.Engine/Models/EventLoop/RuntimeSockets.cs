using System.Globalization;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.Engine.Models.EventLoop;

/// <summary>Settings of the runtime's own event loop, which it reads from the environment once, at the process's first socket.</summary>
internal static class RuntimeSockets
{
    private const string InlineVariable = "DOTNET_SYSTEM_NET_SOCKETS_INLINE_COMPLETIONS";
    private const string ThreadCountVariable = "DOTNET_SYSTEM_NET_SOCKETS_THREAD_COUNT";

    private static readonly Lock Gate = new();

    /// <summary>Sets the variables only until the runtime has read them, so that child processes don't inherit them.</summary>
    /// <exception cref="TcpServerStartException">Inline completions were asked for too late.</exception>
    public static void Configure(bool inlineCompletions, int? threadCount)
    {
        if (!inlineCompletions && threadCount is null) return;

        lock (Gate)
        {
            string? inlineBefore = Environment.GetEnvironmentVariable(InlineVariable);
            string? countBefore = Environment.GetEnvironmentVariable(ThreadCountVariable);
            try
            {
                Environment.SetEnvironmentVariable(InlineVariable, inlineCompletions ? "1" : inlineBefore);
                Environment.SetEnvironmentVariable(ThreadCountVariable, threadCount?.ToString(CultureInfo.InvariantCulture) ?? countBefore);
                StartRuntimeLoop(inlineCompletions);
            }
            finally
            {
                Environment.SetEnvironmentVariable(InlineVariable, inlineBefore);
                Environment.SetEnvironmentVariable(ThreadCountVariable, countBefore);
            }
        }
    }

    private static void StartRuntimeLoop(bool mustBeInline)
    {
        if (OperatingSystem.IsWindows())
        {
            // There it takes a completion to start the threads that poll. They belong to the pool, so the result says nothing.
            _ = CompletesInline();
        }
        else if (!mustBeInline)
        {
            new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp).Dispose();
        }
        else if (!CompletesInline())
        {
            throw new TcpServerStartException(
                "InlineCompletions came too late: it holds for the whole process, and the first socket has already fixed it. " +
                $"Start this server before anything else makes a socket, or run the process with {InlineVariable}=1.");
        }
    }

    // The runtime ignores a late change without a word, so the only way to know is to see which thread completes a receive.
    private static bool CompletesInline()
    {
        using var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
        socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        socket.Connect(socket.LocalEndPoint!);

        var isInline = new TaskCompletionSource<bool>();
        using var receive = new SocketAsyncEventArgs();
        receive.SetBuffer(new byte[1]);
        receive.Completed += (_, _) => isInline.SetResult(!Thread.CurrentThread.IsThreadPoolThread && PollingThread.Current is null);
        socket.ReceiveAsync(receive);
        socket.Send([0]);
        return isInline.Task.Wait(TimeSpan.FromSeconds(5)) && isInline.Task.Result;
    }
}
