using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>A dedicated thread for each connection.</summary>
internal sealed class ThreadPerConnectionModel(ServerContext server) : BlockingModel(server)
{
    protected override void Accept(ListenSocket port)
    {
        while (port.IsAccepting)
        {
            if (port.AcceptAndAdmit() is not { } socket) continue;
            if (TryStartThread(new BlockingConnection(this, port.Listener, socket).Serve, "TcpKv connection", Server.Options.MaxThreads)) continue;

            Server.Admission.Release();
            Server.Admission.Refuse("MaxThreads, or the system's limit on threads, is reached");
            socket.Dispose();
        }
    }
}
