namespace TcpKv.Services.Hosting;

/// <summary>The services that the server and the baseline both run. Each adds itself only if its port is on.</summary>
internal static partial class ServiceCatalog
{
    public static void AddAll(ServerSetup setup)
    {
        AddKv(setup);
        AddCoTcp(setup);
        AddIngest(setup);
        AddHeartbeat(setup);
    }

    static partial void AddKv(ServerSetup setup);

    static partial void AddCoTcp(ServerSetup setup);

    static partial void AddIngest(ServerSetup setup);

    static partial void AddHeartbeat(ServerSetup setup);
}
