using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>The first textbook server: it serves one client to the end while the others wait in the listen queue.</summary>
internal sealed class SequentialModel(ServerContext server) : BlockingModel(server)
{
    protected override void Accept(Listener listener)
    {
        while (listener.IsAccepting)
        {
            if (listener.AcceptAndAdmit() is { } socket) new BlockingConnection(this, listener, socket).Serve();
        }
    }
}
