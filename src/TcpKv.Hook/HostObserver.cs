using System.Diagnostics;

namespace TcpKv.Hook;

/// <summary>Waits for the app to build its host. Unlike a hosting startup, that event comes from the slim and empty builders too.</summary>
internal sealed class HostObserver : IObserver<DiagnosticListener>, IObserver<KeyValuePair<string, object?>>
{
    public void OnNext(DiagnosticListener value)
    {
        if (value.Name == "Microsoft.Extensions.Hosting")
            value.Subscribe(this);
    }

    public void OnNext(KeyValuePair<string, object?> value)
    {
        if (value is { Key: "HostBuilding", Value: { } builder })
            WebHostSetup.Apply(builder);
    }

    public void OnCompleted()
    {
    }

    public void OnError(Exception error)
    {
    }
}
