using System.Net;
using System.Net.Sockets;

namespace TcpKv.Testing;

public static class FreePort
{
    /// <summary>For a program that can't be given port 0.</summary>
    public static int Find()
    {
        using var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        return ((IPEndPoint)socket.LocalEndPoint!).Port;
    }
}
