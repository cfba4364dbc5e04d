import foundation.core.fields
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('runs', '0009_span_relatives'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='event',
            name='event_receipts',
        ),
        migrations.AddField(
            model_name='event',
            name='set_aside_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='summary',
            name='claims_aside',
            field=foundation.core.fields.ExactJSONField(default=dict),
        ),
        migrations.AddIndex(
            model_name='event',
            index=models.Index(condition=models.Q(('is_receipt', True)), fields=['run', 'set_aside_at'], name='event_receipts'),
        ),
    ]
