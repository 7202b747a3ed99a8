using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>The first textbook server: it serves one client to the end while the others wait in the listen queue.</summary>
internal sealed class SequentialModel(ServerContext server) : BlockingModel(server)
{
    protected override void Accept(ListenSocket port)
    {
        while (port.IsAccepting)
        {
            if (port.AcceptAndAdmit() is { } socket) new BlockingConnection(this, port.Listener, socket).Serve();
        }
    }
}
