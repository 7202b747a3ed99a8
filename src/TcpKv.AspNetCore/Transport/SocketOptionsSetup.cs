using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Models.EventLoop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>What the <c>TcpServer</c> section overrides: the backlog, and with inline completions on Kestrel's own transport, its fastest settings.</summary>
internal sealed class SocketOptionsSetup(IOptions<TcpServerOptions> engine) : IPostConfigureOptions<SocketTransportOptions>
{
    public static void ApplyFastest(SocketTransportOptions sockets)
    {
        sockets.UnsafePreferInlineScheduling = true;

        // Not waiting saves a system call per read, and costs 4 KB per idle connection.
        sockets.WaitForDataBeforeAllocatingBuffer = false;
    }

    public void PostConfigure(string? name, SocketTransportOptions options)
    {
        if (!engine.Value.Enabled) return;

        if (engine.Value.HasOwnBacklog) options.Backlog = engine.Value.Backlog;
        if (engine.Value is not { Model: IoModel.Kestrel, InlineCompletions: true }) return;

        RuntimeSockets.Configure(inlineCompletions: true, threadCount: null);
        ApplyFastest(options);
    }
}
