using System.Net;

namespace TcpKv.Cli.Load;

internal enum ConnectionState
{
    Closed,
    Connecting,
    Open,
}

/// <summary>One client of a <see cref="ConnectionLoop{TConnection}"/>. It outlives its socket, and may get another.</summary>
internal class Connection(int slot, Conversation conversation)
{
    public int Slot => slot;

    public Conversation Conversation => conversation;

    public ConnectionState State { get; set; }

    public SocketAddress? Server { get; set; }

    /// <summary>Requests that the socket hasn't taken. No more are written until it has, which bounds them.</summary>
    public ReadOnlyMemory<byte> Unsent { get; set; }

    /// <summary>The start of a reply whose rest hasn't arrived.</summary>
    public byte[]? Unparsed { get; set; }

    public bool IsWatchingWrites { get; set; }
}
