using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Models.EventLoop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>Gives Kestrel's own transport its fastest settings, when the options ask for inline completions on it.</summary>
internal sealed class FastestSockets(IOptions<TcpServerOptions> engine) : IPostConfigureOptions<SocketTransportOptions>
{
    public static void Apply(SocketTransportOptions sockets)
    {
        sockets.UnsafePreferInlineScheduling = true;

        // Not waiting saves a system call per read, and costs 4 KB per idle connection.
        sockets.WaitForDataBeforeAllocatingBuffer = false;
    }

    public void PostConfigure(string? name, SocketTransportOptions options)
    {
        if (engine.Value is not { Model: IoModel.Kestrel, InlineCompletions: true }) return;

        RuntimeSockets.Configure(inlineCompletions: true, threadCount: null);
        Apply(options);
    }
}
