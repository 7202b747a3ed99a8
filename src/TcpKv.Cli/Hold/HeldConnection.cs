using System.Net;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Hold;

internal sealed class HeldConnection(int slot, HoldConversation conversation, HeldServer target, IPAddress? source) : Connection(slot, conversation)
{
    public HoldConversation Operations { get; } = conversation;

    public HeldServer Target => target;

    public IPAddress? Source => source;

    /// <summary>
    /// Whether the server has answered on this connection. A connect alone proves nothing: the kernel completes it for a
    /// server that then never accepts, or closes at once.
    /// </summary>
    public bool IsEstablished { get; set; }

    /// <summary>The conversation's count of replies when the connection was last looked at.</summary>
    public long RepliesSeen { get; set; }

    /// <summary>When the wait for the next reply began.</summary>
    public long WaitingSince { get; set; }
}
