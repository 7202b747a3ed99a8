using System.Diagnostics;
using System.Reflection;

namespace TcpKv.Hook;

/// <summary>Waits for the app to build its host. Unlike a hosting startup, that event comes from the slim and empty builders too.</summary>
internal sealed class HostObserver : IObserver<DiagnosticListener>, IObserver<KeyValuePair<string, object?>>
{
    public static bool AppHas(string assembly)
    {
        try
        {
            Assembly.Load(assembly);
            return true;
        }
        catch (FileNotFoundException)
        {
            return false;
        }
    }

    public void OnNext(DiagnosticListener value)
    {
        if (value.Name == "Microsoft.Extensions.Hosting")
            value.Subscribe(this);
    }

    public void OnNext(KeyValuePair<string, object?> value)
    {
        if (value is { Key: "HostBuilding", Value: { } builder } && AppHas("Microsoft.AspNetCore.Server.Kestrel.Core"))
            WebHostSetup.Apply(builder);
    }

    public void OnCompleted()
    {
    }

    public void OnError(Exception error)
    {
    }
}
